// Watchbill with one task at a time for each tenant. A job of the busy tenant never ends.
import { connect, start, task } from "../../dist/index.js";

export const BUSY = "busy";

export const keyedJob = task("job", { key: ({ tenant }) => tenant, concurrencyPerKey: 1, maxWaiting: 2_000_000 });

export async function openProducer({ location }) {
  const client = connect({ store: location });
  await client.get("none");
  return { add: ({ n }) => client.enqueue(keyedJob, { n, tenant: `newcomer-${n}` }) };
}

export function startWorker({ location }, settings, { begin }) {
  const job = keyedJob.handle(({ n, tenant }) => (tenant === BUSY ? new Promise(() => {}) : begin(n)));
  return start({ store: location, tasks: [job], ...settings });
}
