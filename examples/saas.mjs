// Plays the web side of a small SaaS while its workers are killed again and again, then checks the outcome.
import assert from "node:assert/strict";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import Database from "better-sqlite3";
import { connect } from "watchbill";
import { supervisor } from "watchbill/supervision";
import { startMockApi } from "./saas/mock-api.mjs";
import { nightlyReport, onboard, recordPayment, refund, syncContact } from "./saas/tasks.mjs";

const folder = mkdtempSync(join(tmpdir(), "watchbill-saas-"));
const store = join(folder, "app.db");
const db = new Database(store);
db.exec(`
  pragma journal_mode = wal;
  create table users (email text primary key);
  create table payments (event text, cents integer);
  create table reports (accounts integer, total integer);
  create table refunds (order_id text, decision text);`);
const rows = (query) => db.prepare(query).raw().all();
const client = connect({ store });
const api = await startMockApi();

// The user and the onboarding task commit together, or not at all.
const signUp = db.transaction((email) => {
  void client.enqueue(onboard, { email }, { tx: db });
  db.prepare("insert into users values (?)").run(email);
});
const emails = ["ada@example.com", "bo@example.com"];
for (const email of emails) signUp(email);
assert.throws(() => signUp(emails[0]), /UNIQUE/);

for (const event of ["evt_1", "evt_2", "evt_1", "evt_1"])
  await client.enqueue(recordPayment, { event, cents: 900 }, { id: `webhook:${event}` });

const contacts = ["acme", "globex"].flatMap((tenant) =>
  Array.from({ length: 15 }, (_, contact) => ({ tenant, contact })),
);
await client.enqueueMany(
  syncContact,
  contacts.map((input) => ({ input })),
);

// Tonight's report, without waiting for tonight.
await client.enqueue(nightlyReport);

await client.enqueueMany(refund, [
  { input: { order: "A", patience: "3d" } },
  { input: { order: "B", patience: "1s" } },
]);
await client.space().write(["approval", "A", "approved"]);

const ids = ["one", "two", "three"];
const env = { WATCHBILL_STORE: store, SAAS_API: api.url, SAAS_DAY: "1s" };
const workers = supervisor({
  maxRestarts: Infinity,
  children: ids.map((id) => ({ id, process: new URL("./saas/worker.mjs", import.meta.url), env })),
});
// An exit that nobody listens for is printed as a warning, and these are on purpose.
workers.on("exit", () => {});
await workers.start();

let kills = 0;
async function isBusy() {
  const { scheduled, waiting, running, suspended } = await client.counts();
  return scheduled + waiting + running + suspended > 0;
}
while (await isBusy()) {
  await sleep(250);
  // Four kills, each while work is under way: a fifth could make an innocent task look like poison.
  const { done } = await client.counts();
  if (kills < 4 && done > kills * 2500) workers.kill(ids[kills++ % ids.length]);
}
await workers.stop({ together: true });

assert.equal((await client.counts()).dead, 0);
for (const email of emails) {
  const subjects = api
    .received("/mail")
    .filter((mail) => mail.email === email)
    .map(({ subject }) => subject);
  assert.deepEqual(subjects, ["welcome", "tips", "offer"]);
}
assert.deepEqual(rows("select event from payments order by event"), [["evt_1"], ["evt_2"]]);
assert.deepEqual(
  api.received("/crm").toSorted((a, b) => a.tenant.localeCompare(b.tenant)),
  contacts,
);
assert.ok(api.calls.refused > 0 && kills > 0);
assert.deepEqual(rows("select * from reports"), [[10_000, 29_994]]);
assert.deepEqual(rows("select * from refunds order by order_id"), [
  ["A", "approved"],
  ["B", "timed out"],
]);
console.log(
  `Through ${kills} kills and ${api.calls.refused} answers of 429: every mail, payment, contact, report and refund happened once.`,
);

api.stop();
await client.stop();
db.close();
rmSync(folder, { recursive: true });
