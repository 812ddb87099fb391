// A master hands out work as tuples, and workers answer with tuples. One worker drops its loan, and nothing is lost.
import assert from "node:assert/strict";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { ANY, connect } from "watchbill";

const folder = mkdtempSync(join(tmpdir(), "watchbill-tuples-"));
const store = join(folder, "store.db");

async function worker(signal) {
  const client = connect({ store });
  const space = client.space("squares");
  try {
    for (;;) {
      const loan = await space.take(["job", ANY], { signal });
      const [, n] = loan.tuple;
      // A job may be done twice, if its loan runs out. `replace` keeps that from giving two answers.
      await space.write(["answer", n, n * n], { replace: ["answer", n, ANY] });
      await loan.ack();
    }
  } catch (error) {
    if (!signal.aborted) throw error;
  } finally {
    await client.stop();
  }
}

const master = connect({ store });
const space = master.space("squares");
const jobs = Array.from({ length: 20 }, (_, index) => index + 1);
for (const n of jobs) await space.write(["job", n]);

const dropped = await space.take(["job", ANY], { hold: "300ms" });
console.log(`Job ${String(dropped.tuple[1])} was taken and never acknowledged.`);

const finished = new AbortController();
const workers = [1, 2, 3].map(() => worker(finished.signal));
let sum = 0;
for (const n of jobs) sum += (await space.read(["answer", n, ANY]))[2];
console.log(`The squares of 1 to 20 add up to ${sum}.`);
assert.equal(sum, 2870);

finished.abort();
await Promise.all([...workers, master.stop()]);
rmSync(folder, { recursive: true });
