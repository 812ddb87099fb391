// What a failed request can and cannot tell you. A client asks a till to take payments while the till is slow, frozen
// and dead. TIMEOUT looks the same each time, whether the payment ran, will run or never will. Only REFUSED is certain.
import assert from "node:assert/strict";
import { fork } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { appendFileSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { joinCluster } from "watchbill/cluster";

// The ledger stands for a database that all tills share.
const timesPaid = (ledger, id) =>
  readFileSync(ledger, "utf8")
    .split("\n")
    .filter((line) => line === id).length;

async function runTill({ NAME: name, SECRET: secret, SEED: seed, LEDGER: ledger }) {
  const cluster = await joinCluster({ name, secret, bind: "127.0.0.1:0", seeds: [seed] });
  cluster.handle("pay", async ({ id, takesMs = 0 }) => {
    await sleep(takesMs);
    // The caller's id makes a payment safe to repeat. In a database, it would be a unique key.
    if (timesPaid(ledger, id) > 0) return `${name} had it already`;
    appendFileSync(ledger, `${id}\n`);
    return `${name} took it`;
  });
  process.on("disconnect", () => void cluster.leave());
  process.send("ready");
}

async function runClient() {
  const folder = mkdtempSync(join(tmpdir(), "watchbill-tills-"));
  const ledger = join(folder, "ledger");
  writeFileSync(ledger, "");
  const secret = randomBytes(32).toString("base64");
  const cluster = await joinCluster({ name: "client", secret, bind: "127.0.0.1:0" });

  const seen = (name) => cluster.members().find((member) => member.name === name);
  const until = async (isDone) => {
    while (!isDone()) await sleep(10);
  };
  async function startTill(name) {
    const env = { ...process.env, NAME: name, SECRET: secret, SEED: cluster.address, LEDGER: ledger };
    const till = fork(import.meta.filename, { env });
    await once(till, "message");
    await until(() => seen(name)?.status === "alive");
    return till;
  }
  const pay = (name, payment, timeout = "5s") =>
    cluster.ask(name, "pay", payment, { timeout }).then(String, ({ code }) => String(code));
  const [first, second] = await Promise.all([startTill("first"), startTill("second")]);

  console.log("Slow: the till takes longer than the client waits.");
  assert.equal(await pay("first", { id: "slow", takesMs: 600 }, "200ms"), "TIMEOUT");
  await until(() => timesPaid(ledger, "slow") === 1);
  console.log(
    `  TIMEOUT, yet the payment went through. Repeated under its id: ${await pay("second", { id: "slow" })}.`,
  );

  console.log("Frozen: the till is stopped, and later continues.");
  first.kill("SIGSTOP");
  assert.equal(await pay("first", { id: "frozen" }, "200ms"), "TIMEOUT");
  await until(() => seen("first").status === "dead");
  console.log(`  TIMEOUT, and the till is listed as dead. The evidence is only "${seen("first").evidence}".`);
  first.kill("SIGCONT");
  await until(() => timesPaid(ledger, "frozen") === 1 && seen("first").status === "alive");
  console.log("  It came back and took the payment, seconds after the client gave up. Silence proves nothing.");

  console.log("Lost: the till dies with the request unread.");
  // A round trip first, so that the link is open again and the next request is written to it.
  await pay("first", { id: "frozen" });
  first.kill("SIGSTOP");
  const lost = pay("first", { id: "lost" }, "500ms");
  first.kill("SIGKILL");
  assert.equal(await lost, "TIMEOUT");
  assert.equal(timesPaid(ledger, "lost"), 0);
  console.log(
    `  The same TIMEOUT, but nothing was paid. Repeated under its id: ${await pay("second", { id: "lost" })}.`,
  );

  console.log("Refused: the till is gone before the request is sent.");
  await until(() => seen("first").status === "dead");
  assert.equal(await pay("first", { id: "refused" }), "REFUSED");
  console.log(`  REFUSED, and the evidence is "${seen("first").evidence}". It certainly did not run.`);
  console.log(`  Any request may then go elsewhere, even one with no id: ${await pay("second", { id: "refused" })}.`);

  for (const id of ["slow", "frozen", "lost", "refused"]) assert.equal(timesPaid(ledger, id), 1);
  console.log("Each of the four payments was taken exactly once.");
  second.disconnect();
  await cluster.leave();
  rmSync(folder, { recursive: true });
}

await (process.send ? runTill(process.env) : runClient());
