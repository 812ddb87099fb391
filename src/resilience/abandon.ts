import { onAbort } from "./on-abort.js";

/** Settles as `work` does, or rejects as soon as the signal aborts, leaving `work` to itself. */
export function abandonOnAbort<Value>(work: PromiseLike<Value>, signal: AbortSignal): Promise<Value> {
  return new Promise((resolve, reject) => {
    const stopListening = signal.aborted ? reject(signal.reason) : onAbort(signal, () => reject(signal.reason));
    Promise.resolve(work)
      .finally(() => stopListening?.())
      .then(resolve, reject);
  });
}
