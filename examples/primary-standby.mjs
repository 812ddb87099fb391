// Two processes declare one singleton. The primary is killed, and the standby takes over under a higher fence.
import assert from "node:assert/strict";
import { fork } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { singleton, start } from "watchbill";

const counter = singleton("counter", async ({ signal, fence, transaction }) => {
  await transaction((tx) => tx.sql`create table if not exists ticks (n integer primary key, fence integer)`);
  while (!signal.aborted) {
    const [tick] = await transaction((tx) => tx.sql`insert into ticks (fence) values (${fence}) returning n, fence`);
    process.send(tick);
    await sleep(100);
  }
});

if (process.send) {
  const node = await start({ singletons: [counter] });
  process.on("disconnect", () => void node.stop());
} else {
  const folder = mkdtempSync(join(tmpdir(), "watchbill-standby-"));
  const env = { ...process.env, WATCHBILL_STORE: join(folder, "store.db"), WATCHBILL_LOG: "error" };
  const primary = fork(import.meta.filename, { env });
  const [before] = await once(primary, "message");
  console.log(`The primary counts ${before.n} under fence ${before.fence}.`);

  const standby = fork(import.meta.filename, { env });
  const takenOver = once(standby, "message");
  await sleep(1000);
  primary.kill("SIGKILL");
  const [after] = await takenOver;
  console.log(`The primary was killed. The standby counts on from ${after.n} under fence ${after.fence}.`);
  assert.ok(after.n > before.n && after.fence > before.fence);

  standby.kill("SIGKILL");
  await once(standby, "exit");
  rmSync(folder, { recursive: true });
}
