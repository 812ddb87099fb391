import { MessageChannel, type MessagePort, Worker } from "node:worker_threads";
import { isNote, type Orders } from "./module-child.js";
import type { Runner } from "./runner.js";
import type { ThreadChild } from "./types.js";

export interface ThreadOrders extends Orders {
  readonly data: unknown;
  /** Any message on this port asks the thread to stop. */
  readonly stopPort: MessagePort;
}

export function threadRunner(child: ThreadChild, orders: Orders): Runner {
  return (reports) => {
    const { port1, port2: stopPort } = new MessageChannel();
    const workerData: ThreadOrders = { ...orders, data: child.data, stopPort };
    const worker = new Worker(threadEntry(), { workerData, transferList: [stopPort] });
    let thrown: { error: unknown } | undefined;
    worker.on("message", (message) => {
      if (!isNote(message)) reports.message(message);
      else if (message["watchbill.note"] === "ready") reports.ready();
      else reports.beat();
    });
    worker.on("error", (error) => {
      thrown = { error };
    });
    worker.on("exit", (code) => reports.ended({ reason: code === 0 ? "normal" : "crashed", code, ...thrown }));
    return {
      stop: () => port1.postMessage("stop"),
      kill: () => void worker.terminate(),
      send: (message) => worker.postMessage(message),
      release: () => worker.unref(),
    };
  };
}

/** Not the file itself: a thread inherits Node's options, and under `--input-type` it refuses to start from a file. */
function threadEntry(): URL {
  const source = `import ${JSON.stringify(new URL("./thread-main.js", import.meta.url))}`;
  return new URL(`data:text/javascript,${encodeURIComponent(source)}`);
}
