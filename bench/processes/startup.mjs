import { nowMs } from "../harness/time.mjs";

export async function timeStartUp(store) {
  const beganAt = nowMs();
  const { start, task } = await import("../../dist/index.js");
  const importedAt = nowMs();
  const node = await start({ store, tasks: [task("job", () => {})] });
  const startedAt = nowMs();
  await node.stop();
  return { importMs: importedAt - beganAt, startMs: startedAt - importedAt };
}
