import type { Clock } from "../../../base/clock.js";
import type { Handle } from "./bindings/binding.js";

/**
 * Makes the views that SQL callers insert into read this clock. bun:sqlite has no application-defined functions, and keeps
 * real time.
 */
export function useClockInViews(
  handle: Handle & { function?(name: string, read: () => bigint): unknown },
  clock: Clock,
): void {
  if (!handle.function) return;
  handle.function("watchbill_now", () => BigInt(clock.wallNow()));
  handle.exec("drop view watchbill_clock; create view watchbill_clock (now) as select watchbill_now()");
}
