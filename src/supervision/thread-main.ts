// The entry of a supervised thread.
import { type MessagePort, parentPort, workerData } from "node:worker_threads";
import { type Note, runModule } from "./module-child.js";
import type { ThreadOrders } from "./thread-runner.js";

const orders = workerData as ThreadOrders;
const parent = parentPort as MessagePort;
const note = (content: Note): void => parent.postMessage(content);

// Until the module proves to have a function that takes a signal, stopping is exiting.
let stop = (): void => process.exit(0);
orders.stopPort.on("message", () => stop()).unref();

const returned = await runModule(orders, {
  uplink: {
    ready: () => note({ "watchbill.note": "ready" }),
    beat: () => note({ "watchbill.note": "beat" }),
    message: (message) => parent.postMessage(message),
  },
  extras: { data: orders.data },
  adopt(side) {
    stop = () => side.askToStop();
    parent.on("message", (message) => side.deliver(message));
  },
});
if (returned) process.exit(0);
