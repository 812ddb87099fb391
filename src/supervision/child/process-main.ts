// The entry point of a supervised process.
import assert from "node:assert/strict";
import { Socket } from "node:net";
import { deferred } from "../../base/deferred.js";
import { ignore } from "../../base/ignore.js";
import { reportCrash } from "./crash-report.js";
import { HEARTBEAT_FD, sendBeat } from "./heartbeat-pipe.js";
import type { ControlMessage, ModuleConfig } from "./protocol.js";
import { runModule } from "./run-module.js";

assert(process.env.WATCHBILL_CHILD_CONFIG, "Only a supervisor starts this file.");
const config = JSON.parse(process.env.WATCHBILL_CHILD_CONFIG) as ModuleConfig;
// Remove our variable and argument, so that the user's module sees what it would if Node had run it directly.
delete process.env.WATCHBILL_CHILD_CONFIG;
process.argv.splice(1, 1);

// The pipe closes when the supervisor dies, and this process must then die too. Opening it as a socket also makes it
// non-blocking, so a paused supervisor cannot stall a thread that sends heartbeats.
const supervisorPipe = new Socket({ fd: HEARTBEAT_FD }).unref();
supervisorPipe.on("error", ignore).on("close", () => process.kill(process.pid, "SIGKILL"));
supervisorPipe.resume();

// Resolves when the latest message is flushed. The process waits for it, since exiting would truncate a long message.
let sent: Promise<unknown> | undefined;
function send(message: unknown): void {
  const flushed = deferred<unknown>();
  process.send?.(message, flushed.resolve);
  sent = flushed.promise;
}
const sendControl = (content: ControlMessage): void => send(content);

process.on("uncaughtExceptionMonitor", (error) => reportCrash(error, sendControl));

const returned = await runModule(config, {
  supervisor: {
    ready: () => sendControl({ "watchbill.control": "ready" }),
    beat: () => sendBeat(HEARTBEAT_FD),
    message: send,
  },
  evaluating: () => sendControl({ "watchbill.control": "evaluating" }),
  extraContext: { args: process.argv.slice(2), beatFd: HEARTBEAT_FD },
  attach(runtime) {
    process.on("SIGTERM", () => {
      // The function may now return, and the exit code would not show that a signal ended it.
      sendControl({ "watchbill.control": "sigterm" });
      runtime.requestStop();
    });
    process.on("message", (message) => runtime.deliver(message));
  },
}).finally(() => sent);
if (returned) process.exit();
