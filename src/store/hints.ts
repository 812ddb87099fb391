import type { Unsubscribe } from "../base/emitter.js";

/** A reason to look at the store soon. A hint may be lost, late or false, so nothing may depend on one. */
export type Hint =
  /** Tasks of this name may be ready to start. `from` is the lowest `seq` among them, where that is known. */
  | { readonly kind: "work"; readonly name: string; readonly from?: number | undefined }
  /** A place under this shared limit may have come free. */
  | { readonly kind: "limit"; readonly name: string }
  | { readonly kind: "cancel" }
  | { readonly kind: "done" }
  /** A task that is running has been sent a message. */
  | { readonly kind: "message" }
  /** The streams of these tasks, by `seq`, have news. Without `tasks`, any may have. */
  | { readonly kind: "stream"; readonly tasks?: readonly number[] | undefined }
  | { readonly kind: "changed" };

/** What a write gives its caller, and the hints that the store publishes once the write has committed. */
export interface Announced<Result> {
  readonly result: Result;
  readonly hints: readonly Hint[];
  /** The id of the caller's transaction, on PostgreSQL, if the write ran in one. */
  readonly transactionId?: string | undefined;
}

export const CHANGED: Hint = { kind: "changed" };

/** A hint that goes to other processes names no more tasks than this, so that it fits a notification or a packet. */
const MAX_TASKS_SENT = 50;

export const streamHint = (tasks: readonly number[]): Hint => ({ kind: "stream", tasks });

/** Hints that wait to be sent. Those of one kind and name are merged. */
export class PendingHints {
  readonly #hints = new Map<string, Hint>();

  get isEmpty(): boolean {
    return this.#hints.size === 0;
  }

  add(hint: Hint): void {
    const key = "name" in hint ? `${hint.kind} ${hint.name}` : hint.kind;
    const known = this.#hints.get(key);
    if (hint.kind === "stream") this.#hints.set(key, mergeStreamHints(hint, known));
    else if (!known || lowestSeq(hint) < lowestSeq(known)) this.#hints.set(key, hint);
  }

  takeAll(): Hint[] {
    const hints = [...this.#hints.values()];
    this.#hints.clear();
    return hints;
  }
}

function mergeStreamHints(hint: Extract<Hint, { kind: "stream" }>, known: Hint | undefined): Hint {
  const earlier = known?.kind === "stream" ? known.tasks : [];
  const tasks = earlier && hint.tasks && [...new Set([...earlier, ...hint.tasks])];
  return tasks && tasks.length <= MAX_TASKS_SENT ? streamHint(tasks) : { kind: "stream" };
}

const lowestSeq = (hint: Hint): number => (hint.kind === "work" ? (hint.from ?? Infinity) : Infinity);

/** One hint for each name among tasks that have become ready. */
export function workHints(tasks: readonly { readonly name: string; readonly seq: number }[]): Hint[] {
  const lowest = new Map<string, number>();
  for (const { name, seq } of tasks) lowest.set(name, Math.min(seq, lowest.get(name) ?? seq));
  return Array.from(lowest, ([name, from]) => ({ kind: "work", name, from }));
}

/** Carries hints between the parts of one process. */
export class Hints {
  readonly #listeners = new Set<(hint: Hint, isOwn: boolean) => void>();

  on(listener: (hint: Hint, isOwn: boolean) => void): Unsubscribe {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  /** For a hint that begins in this process, and is passed on to the others. */
  publish(hint: Hint): void {
    for (const listener of this.#listeners) listener(hint, true);
  }

  /** For a hint that only this process needs to hear. */
  receive(hint: Hint): void {
    for (const listener of this.#listeners) listener(hint, false);
  }
}
