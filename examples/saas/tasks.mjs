// The background work of a small SaaS. `watchbill run examples/saas/tasks.mjs` would run it as it is.
import { ANY, batch, RetryAfterError, sql, task } from "watchbill";

const API = process.env.SAAS_API;
/** The example cannot wait for days, so it shortens them. */
const DAY = process.env.SAAS_DAY ?? "1d";

async function post(path, body, { idempotencyKey, signal }) {
  const headers = idempotencyKey ? { "idempotency-key": idempotencyKey } : {};
  const response = await fetch(API + path, { method: "POST", headers, body: JSON.stringify(body), signal });
  await response.body?.cancel();
  if (response.status === 429) throw new RetryAfterError(Number(response.headers.get("retry-after")) * 1000);
  if (!response.ok) throw new Error(`${path} answered ${response.status}`);
}

/** Every task that holds a customer's data has this tag, so that one call erases them all. */
const tags = ({ tenant }) => [`tenant:${tenant}`];

export const onboard = task("onboard", async ({ email }, run) => {
  for (const subject of ["welcome", "tips", "offer"]) {
    await run.step(`mail ${subject}`, (step) => post("/mail", { email, subject }, step));
    if (subject !== "offer") await run.sleep(`after ${subject}`, DAY);
  }
});

/** Enqueued under the provider's event id, so a webhook that is delivered again makes no second task. */
export const recordPayment = task("record-payment", ({ event, cents }, run) =>
  run.write("record", sql`insert into payments values (${event}, ${cents})`),
);

/** These are the limits of the standard plan. `setLimit` gives one customer others. */
export const syncContact = task(
  "sync-contact",
  { key: ({ tenant }) => tenant, concurrencyPerKey: 1, throttlePerKey: { max: 10, per: "1s" }, retries: 0, tags },
  (contact, run) => run.step("push", (step) => post("/crm", contact, step)),
);

/** Each customer has a schedule for it, in their own time zone. */
export const digest = task("digest", { tags }, ({ tenant }, run) =>
  run.step("mail", (step) => post("/mail", { tenant, subject: "digest" }, step)),
);

/** Enqueued with `debounce` at each edit, so that a burst of edits is indexed once. */
export const refreshIndex = task("refresh-index", { tags }, (document, run) =>
  run.step("index", (step) => post("/index", document, step)),
);

/** A trigger enqueues one for each request. A batch may be made up differently after a crash, so each event has its own id. */
export const meterUsage = batch("meter-usage", { max: 100, wait: "200ms", tags }, (events, { ids, signal }) =>
  post(
    "/meter",
    events.map((event, index) => ({ ...event, id: ids[index] })),
    { signal },
  ),
);

export const accountUsage = task("account-usage", (account) => account % 7);

export const nightlyReport = task(
  "nightly-report",
  { cron: { pattern: "0 3 * * *", timeZone: "Europe/Oslo" } },
  async (_, run) => {
    const accounts = Array.from({ length: 10_000 }, (_, account) => ({ input: account }));
    const results = await run.join("usage", await run.spawnMany("accounts", accountUsage, accounts));
    const total = results.reduce((sum, { value }) => sum + value, 0);
    await run.write("save", sql`insert into reports values (${results.length}, ${total})`);
  },
);

export const refund = task("refund", async ({ order, patience }, run) => {
  const decision = await run.waitFor("approval", ["approval", order, ANY], { timeout: patience, take: true });
  await run.write("decide", sql`insert into refunds values (${order}, ${decision?.[2] ?? "timed out"})`);
});
