// The entry of a supervised process.
import { Socket } from "node:net";
import { deferred } from "../base/deferred.js";
import { ignore } from "../base/ignore.js";
import { BEAT_FD, sendBeat } from "./beat-pipe.js";
import { type Note, type Orders, runModule } from "./module-child.js";

// The module sees the arguments and environment that it would see if Node had been started on it.
const orders = JSON.parse(process.env.WATCHBILL_ORDERS as string) as Orders;
delete process.env.WATCHBILL_ORDERS;
process.argv.splice(1, 1);

// Opening the pipe also makes it non-blocking, so that a paused supervisor cannot stall a thread that sends beats.
const lifeline = new Socket({ fd: BEAT_FD }).unref();
lifeline.on("error", ignore).on("close", () => process.kill(process.pid, "SIGKILL"));
lifeline.resume();

// Exiting would cut off a long message that is still on its way.
let sent: Promise<unknown> | undefined;
function send(message: unknown): void {
  const flushed = deferred<unknown>();
  process.send?.(message, flushed.resolve);
  sent = flushed.promise;
}
const note = (content: Note): void => send(content);

process.on("uncaughtExceptionMonitor", (error) => {
  try {
    // Cloning keeps an error's message, stack and cause, but not its code.
    note({ "watchbill.note": "error", error, code: (error as NodeJS.ErrnoException | undefined)?.code });
  } catch {
    // It cannot be cloned. Node prints it all the same.
  }
});

const returned = await runModule(orders, {
  uplink: { ready: () => note({ "watchbill.note": "ready" }), beat: () => sendBeat(BEAT_FD), message: send },
  extras: { args: process.argv.slice(2), beatFd: BEAT_FD },
  adopt(side) {
    process.on("SIGTERM", () => side.askToStop());
    process.on("message", (message) => side.deliver(message));
  },
}).finally(() => sent);
if (returned) process.exit();
