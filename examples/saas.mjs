// Uses the small SaaS in saas/ while its workers are killed again and again, then checks the outcome.
import assert from "node:assert/strict";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import Database from "better-sqlite3";
import { connect } from "watchbill";
import { supervisor } from "watchbill/supervision";
import { createApp } from "./saas/app.mjs";
import { startMockApi } from "./saas/mock-api.mjs";
import { nightlyReport, refund, syncContact } from "./saas/tasks.mjs";

const folder = mkdtempSync(join(tmpdir(), "watchbill-saas-"));
const store = join(folder, "app.db");
const db = new Database(store);
db.pragma("journal_mode = wal");
const rows = (query) => db.prepare(query).raw().all();
const client = connect({ store });
const app = createApp(db, client);
const api = await startMockApi();

const emails = ["ada@example.com", "bo@example.com"];
for (const email of emails) app.signUp(email);
assert.throws(() => app.signUp(emails[0]), /UNIQUE/);

for (const event of ["evt_1", "evt_2", "evt_1", "evt_1"]) await app.onPaymentWebhook(event, 900);

// The example cannot wait for the morning, so Globex gets a digest every second. Acme's is due on the next leap day.
await app.addTenant("acme", { plan: "standard", timeZone: "Europe/Oslo", digestCron: "0 7 29 2 *" });
await app.addTenant("globex", { plan: "free", timeZone: "Asia/Tokyo", digestCron: "* * * * * *" });
const tenants = ["acme", "globex"];

const contacts = tenants.flatMap((tenant) => Array.from({ length: 15 }, (_, contact) => ({ tenant, contact })));
await app.importContacts(contacts);

for (let revision = 1; revision <= 20; revision++)
  for (const tenant of tenants) await app.saveDocument({ tenant, id: "handbook", revision });

db.transaction(() => {
  for (let page = 0; page < 250; page++) for (const tenant of tenants) app.logRequest(tenant, `/pages/${page}`);
})();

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

const digests = () => api.received("/mail").filter(({ subject }) => subject === "digest");
let kills = 0;
async function isBusy() {
  const { paused } = await client.schedules.get("digest:globex");
  const { scheduled, waiting, running, suspended } = await client.counts();
  return scheduled + waiting + running + suspended > 0 || !paused;
}
while (await isBusy()) {
  await sleep(250);
  if (digests().length > 0) await client.schedules.pause("digest:globex");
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

assert.deepEqual(new Set(digests().map(({ tenant }) => tenant)), new Set(["globex"]));
assert.equal(digests().length, (await client.counts({ name: "digest" })).done);
assert.equal((await client.schedules.get("digest:globex")).lastRun.state, "done");

// On the free plan, any six starts span a second, less a margin for a busy machine. The standard plan would allow ten.
const { tasks: syncs } = await client.list({ name: syncContact, key: "globex" });
const starts = syncs.map(({ startedAt }) => startedAt.getTime()).toSorted((a, b) => a - b);
assert.equal(starts.length, 15);
assert.ok(starts.slice(5).every((at, index) => at - starts[index] >= 800));

assert.deepEqual(
  api.received("/index").toSorted((a, b) => a.tenant.localeCompare(b.tenant)),
  tenants.map((tenant) => ({ tenant, id: "handbook", revision: 20 })),
);

const metered = api.received("/meter").map(({ tenant, path }) => `${tenant},${path}`);
assert.deepEqual(metered.toSorted(), rows("select tenant || ',' || path from requests order by 1").flat());
assert.ok(api.calls.meter < metered.length, "Usage was sent in batches.");

const tablesThatMention = (text) =>
  rows("select name from sqlite_schema where type = 'table'")
    .flat()
    .filter((table) => JSON.stringify(rows(`select * from ${String(table)}`)).includes(text));
const acmeBefore = await client.counts({ tag: "tenant:acme" });
assert.notDeepEqual(tablesThatMention("globex"), []);
await app.eraseTenant("globex");
assert.deepEqual(tablesThatMention("globex"), []);
assert.deepEqual(await client.counts({ tag: "tenant:acme" }), acmeBefore);

console.log(
  `Through ${kills} kills and ${api.calls.refused} answers of 429: every mail, payment, contact, report and refund happened once.`,
);
console.log(
  `${metered.length} requests were metered in ${api.calls.meter} calls, and an erased customer left no row behind.`,
);

api.stop();
await client.stop();
db.close();
rmSync(folder, { recursive: true });
