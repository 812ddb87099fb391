// A host process: a node with default settings, and a teller who enqueues through it. It has no handler for uncaught
// errors, so any that the library lets escape ends it.
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { start } from "watchbill";
import { nextRequest, singletons, tasks } from "./bank.mjs";
import { skewClock } from "./skewed-clock.cjs";

const ENQUEUE_EVERY_MS = 1000;

const report = (message) => new Promise((resolve) => process.send(message, resolve));
let whenInTransaction;
let isOpen = true;

const context = { report, insideTransaction: () => whenInTransaction?.() };
const node = await start({ tasks, singletons, context });

const commands = {
  status: () => ({ id: node.id, alive: node.cluster.members().filter(({ status }) => status === "alive").length }),
  skewClock,
  blockLoop: (ms) => void setImmediate(() => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms)),
  /** Answers from inside a transaction, which then stays open until the process has been frozen. */
  enterTransaction: () =>
    new Promise((resolve) => {
      whenInTransaction = () => {
        whenInTransaction = undefined;
        resolve();
        return sleep(500);
      };
    }),
  closeTill: () => void (isOpen = false),
};
async function obey({ id, command, argument }) {
  await report({ type: "answer", id, answer: await commands[command](argument) });
}

/** The process must then end by itself, which it does only if the node has left nothing open. */
async function stop() {
  isOpen = false;
  await node.stop({ grace: "1s" });
  process.channel.unref();
}

process.on("message", (message) => void obey(message));
process.on("SIGTERM", () => void stop());
process.on("disconnect", () => process.exit(1));
await report({ type: "ready" });

for (let count = 0, id = randomUUID(); isOpen; await sleep(ENQUEUE_EVERY_MS)) {
  try {
    await node.enqueue(...nextRequest(count), { id });
    await report({ type: "acknowledged", task: id });
    count++;
    id = randomUUID();
  } catch (error) {
    // It may have committed, so the same id is tried again.
    if (error.code !== "STORE_UNAVAILABLE" && isOpen) throw error;
  }
}
