import Sqlite from "better-sqlite3";
import { onTestFinished } from "vitest";
import { connectPostgres, type TestStore } from "../support/stores.js";

export const YEARLY = "0 0 1 1 *";

/** A transaction of the test's own, as an application would have. */
export async function begin(store: TestStore) {
  if (store.kind === "postgres") {
    const tx = await connectPostgres(store.location);
    await tx.query("begin");
    return { tx, end: (how: string) => tx.query(how) };
  }
  const tx = new Sqlite(store.location).exec("begin immediate");
  onTestFinished(() => void tx.close());
  return { tx, end: (how: string) => tx.exec(how) };
}

/** Puts every schedule back to the start of this year. */
export const makeDue = (store: TestStore) =>
  store.query(`update watchbill.schedules set next_at = ${Date.UTC(new Date().getUTCFullYear(), 0)}, due_at = 0`);
