import { once } from "node:events";
import { start } from "watchbill";
import * as tasks from "./tasks.mjs";

export default async function main({ signal }) {
  const node = await start({ tasks: Object.values(tasks), logger: false });
  if (!signal.aborted) await once(signal, "abort");
  await node.stop();
}
