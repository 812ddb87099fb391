import { once } from "node:events";
import { start } from "watchbill";
import { chat, findOrder, refund, trackParcel } from "./tasks.mjs";

export default async function main({ signal }) {
  const node = await start({ tasks: [chat, findOrder, trackParcel, refund], logger: false });
  if (!signal.aborted) await once(signal, "abort");
  await node.stop();
}
