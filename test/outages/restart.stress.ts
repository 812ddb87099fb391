import { spawn } from "node:child_process";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { describe, test } from "vitest";
import { task } from "watchbill";
import { gate } from "../support/nodes.js";
import { findPostgres, startPostgres } from "../support/postgres-server.mjs";
import { postgresStore } from "../support/stores.js";
import { pay, startPayments } from "./payments.js";

/** Past the 10 s after which a lease expires, which is also the longest deadline of a call. */
const OUTAGE_MS = 11_000;

async function startHostApp(location, onTestFinished) {
  const path = fileURLToPath(new URL("host-app.mjs", import.meta.url));
  const env = { ...process.env, WATCHBILL_STORE: location };
  const child = spawn(process.execPath, [path], { env, stdio: ["ignore", "pipe", "inherit"] });
  onTestFinished(() => void child.kill("SIGKILL"));
  const port = Number((await once(child.stdout, "data"))[0]);
  return async () => (await fetch(`http://127.0.0.1:${port}`)).text();
}

describe.skipIf(!findPostgres())("a PostgreSQL that goes down", () => {
  test("for a restart, or for longer than a lease, costs no task, no lease and no host process", async (context) => {
    const { expect, onTestFinished } = context;
    const server = await startPostgres({ fsync: "off" });
    onTestFinished(() => server.remove());
    const store = postgresStore(server.url);
    const [started, finish] = [gate(), gate()];
    const long = task("long", { retries: 0 }, async (_, run) => {
      started.open();
      await finish.opened;
      return run.attempt;
    });
    const payments = await startPayments(store, context, { tasks: [pay, long] });
    const early = await startHostApp(server.url, onTestFinished);
    const { id } = await payments.client.enqueue(long);
    await started.opened;
    // From before the restart: if no heartbeat succeeds between the two outages, the node reports them as one.
    const availability: boolean[] = [];
    payments.nodes[0].on("store", ({ available }) => availability.push(available));

    await server.stop("fast");
    await server.start();
    await payments.untilFlowing();

    await server.stop("immediate");
    const outage = sleep(OUTAGE_MS);
    // This task's outcome cannot be recorded until the store is back.
    finish.open();
    const bootedMeanwhile = await startHostApp(server.url, onTestFinished);
    expect(await Promise.all([early(), bootedMeanwhile()])).toEqual(["STORE_UNAVAILABLE", "STORE_UNAVAILABLE"]);
    await outage;
    expect(availability.at(-1)).toBe(false);
    await server.start();

    expect(await payments.client.result(id)).toBe(1);
    expect(await Promise.all([early(), bootedMeanwhile()])).toEqual(["served", "served"]);
    await payments.audit();
    await payments.expectNoEviction();
    expect(availability.at(-1)).toBe(true);
  });
});
