import type { WatchbillError } from "../../base/errors.js";
import { ignore } from "../../base/ignore.js";
import type { Database } from "../database.js";

/** Stands in for a store that was never set. Every use of it fails with `error`. */
export function unsetDatabase(error: WatchbillError): Database {
  const refuse = (): Promise<never> => Promise.reject(error);
  return {
    dialect: "postgres",
    hasRoundTrips: true,
    location: "(no store is set)",
    ready: refuse,
    run: refuse,
    runInside: refuse,
    transaction: refuse,
    route: refuse,
    sizeOf: () => 1,
    afterCommit: ignore,
    refuseBypass: ignore,
    notify: ignore,
    listen: ignore,
    close: async () => {},
  };
}
