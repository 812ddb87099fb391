// What a thread and a process have in common: a module to run, and notes to and from the supervisor.
import { access } from "node:fs/promises";
import { realClock } from "../base/clock.js";
import { ChildSide, type Uplink } from "./child-side.js";
import type { Manners } from "./runner.js";

export interface Orders extends Manners {
  /** A `file:` URL. */
  readonly module: string;
}

/** Marked, because a plain script may use the same channel for messages of its own. */
export type Note =
  | { readonly "watchbill.note": "ready" | "beat" }
  | { readonly "watchbill.note": "error"; readonly error: unknown; readonly code: unknown };

export function isNote(message: unknown): message is Note {
  return typeof message === "object" && message !== null && "watchbill.note" in message;
}

export interface Host {
  readonly uplink: Uplink;
  /** What the context has besides the fields that every child gets. */
  readonly extras: object;
  /** Called only if the module exports a function: connects `side`, and keeps the event loop alive. */
  adopt(side: ChildSide): void;
}

/**
 * Imports the module and calls its default export. Resolves to true once that has returned, and to false for a plain
 * script, which ends as it would on its own.
 */
export async function runModule(orders: Orders, host: Host): Promise<boolean> {
  const side = new ChildSide(host.uplink, orders, backgroundClock);
  await access(new URL(orders.module));
  // Before the import, which never resolves for a script that loops at its top level.
  if (!orders.waitForReady) host.uplink.ready();
  const { default: main } = (await import(orders.module)) as { default?: unknown };
  if (typeof main !== "function") return false;
  host.adopt(side);
  await side.run(() => main({ ...side.context, ...host.extras }));
  return true;
}

/** Beats alone must not keep a finished script alive. */
const backgroundClock: typeof realClock = {
  ...realClock,
  after(delayMs, callback) {
    const timer = setTimeout(callback, delayMs).unref();
    return () => clearTimeout(timer);
  },
};
