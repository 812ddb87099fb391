// The entry point of a supervised thread.
import assert from "node:assert/strict";
import { parentPort, workerData } from "node:worker_threads";
import { reportCrash } from "./crash-report.js";
import type { ControlMessage, ThreadConfig } from "./protocol.js";
import { runModule } from "./run-module.js";

assert(parentPort, "Only a supervisor starts this file, as a worker thread.");
const config = workerData as ThreadConfig;
const parent = parentPort;
const sendControl = (content: ControlMessage): void => parent.postMessage(content);

// Node passes a thread's uncaught errors on by itself, but turns a DOMException, such as a timeout's, into `{}`.
process.on("uncaughtExceptionMonitor", (error) => {
  if (error instanceof DOMException) reportCrash(error, sendControl);
});

// A plain script has no abort signal, so a stop request exits the thread. `attach` replaces this for a function.
let stop = (): void => process.exit(0);
config.stopPort.on("message", () => stop()).unref();

const returned = await runModule(config, {
  supervisor: {
    ready: () => sendControl({ "watchbill.control": "ready" }),
    beat: () => sendControl({ "watchbill.control": "beat" }),
    message: (message) => parent.postMessage(message),
  },
  evaluating: () => sendControl({ "watchbill.control": "evaluating" }),
  extraContext: { data: config.data },
  attach(runtime) {
    stop = () => runtime.requestStop();
    parent.on("message", (message) => runtime.deliver(message));
  },
});
if (returned) process.exit(0);
