import { MessageChannel, Worker } from "node:worker_threads";
import { errorOf } from "../child/crash-report.js";
import { InlineModule } from "../child/inline-module.js";
import { isControlMessage, type ModuleConfig, type ThreadConfig } from "../child/protocol.js";
import { SOURCE } from "../child/thread-main-source.js";
import type { Runner } from "./runner.js";
import type { ThreadChild } from "../types.js";

export function threadRunner(child: ThreadChild, config: ModuleConfig): Runner {
  return (callbacks) => {
    const { port1, port2: stopPort } = new MessageChannel();
    const workerData: ThreadConfig = { ...config, data: child.data, stopPort };
    // The entry point is not a file, because a bundle has none, and a worker that inherits `--input-type` refuses one.
    const worker = new Worker(new InlineModule(SOURCE), { workerData, transferList: [stopPort] });
    let thrown: { error: unknown } | undefined;
    // A better copy of the thrown error, where the thread sends one. It counts only if that error ended the thread.
    let reported: typeof thrown;
    worker.on("message", (message) => {
      if (!isControlMessage(message)) callbacks.message(message);
      else if (message["watchbill.control"] === "ready") callbacks.ready();
      else if (message["watchbill.control"] === "evaluating") callbacks.evaluating();
      else if (message["watchbill.control"] === "error") reported = { error: errorOf(message) };
      else callbacks.beat();
    });
    worker.on("error", (error) => {
      thrown = { error };
    });
    worker.on("exit", (code) =>
      callbacks.ended({ reason: code === 0 ? "normal" : "crashed", code, ...thrown, ...(thrown && reported) }),
    );
    return {
      stop: () => port1.postMessage("stop"),
      kill: () => void worker.terminate(),
      send: (message) => worker.postMessage(message),
      detach: () => worker.unref(),
    };
  };
}
