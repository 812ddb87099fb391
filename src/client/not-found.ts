import { WatchbillError } from "../base/errors.js";

export function notFound(id: string): WatchbillError {
  return new WatchbillError("NOT_FOUND", {
    message: `There is no task ${JSON.stringify(id)}.`,
    remedy: "Check the id and the store. A task that has ended is kept only as long as its `keep` says.",
    details: { id },
  });
}
