import { WatchbillError } from "../../base/errors.js";
import { invalidOption } from "../../base/options.js";
import { decodeValue } from "../../base/values.js";
import { hasEnded, type StreamEntry, type StreamPage, type TaskState } from "../../store/contract.js";

/** What `client.watch` yields. `round` counts how often the task had continued as new. */
export type StreamEvent<Chunk = unknown> = { readonly cursor: string } & (
  | { readonly type: "chunk"; readonly step: string; readonly round: number; readonly value: Chunk }
  /** The step runs again. Forget the chunks that it had emitted in this round. */
  | { readonly type: "reset"; readonly step: string; readonly round: number }
  | { readonly type: "progress"; readonly value: unknown }
  | { readonly type: "state"; readonly state: TaskState }
);

/** The task's `seq`, a position in its stream, and for the last event the state in which the task ended. */
const CURSOR = /^(\d{1,15})-(\d{1,15})(?:-(done|dead|cancelled))?$/;

interface Cursor {
  readonly task: number;
  readonly position: number;
  readonly endedAs: string | undefined;
}

export function readCursor(text: string): Cursor {
  const [, task, position, endedAs] = (typeof text === "string" && CURSOR.exec(text)) || [];
  if (task === undefined) throw badCursor(text);
  return { task: Number(task), position: Number(position), endedAs };
}

export const badCursor = (text: unknown): WatchbillError =>
  invalidOption("after", text, "the `cursor` of an event of this task");

/** Turns the pages of a stream into one watcher's events, by what that watcher has seen so far. */
export class StreamView {
  position: number;
  isOver = false;
  readonly #id: string;
  readonly #task: number;
  readonly #after: Cursor | undefined;
  /** The steps whose chunks it has been given in the round `#seenRound`. Of those before `after`, only positions tell. */
  readonly #seen = new Set<string>();
  #seenRound = 0;
  #hasRead = false;
  #state: TaskState | undefined;
  #progress: string | null = null;

  constructor(id: string, task: number, after: Cursor | undefined) {
    this.#id = id;
    this.#task = task;
    this.#after = after;
    this.position = after?.position ?? 0;
  }

  eventsOf(page: StreamPage): StreamEvent[] {
    const isFirst = !this.#hasRead;
    this.#hasRead = true;
    if (page.trimmedTo > this.position) {
      if (this.#after || !isFirst) throw fellBehind(this.#id);
      this.position = page.trimmedTo;
    }
    this.isOver = hasEnded(page) && !page.hasMore;
    if (isFirst && this.isOver && page.entries.length === 0 && page.state === this.#after?.endedAs) return [];
    const events: StreamEvent[] = [];
    // A task emits while it is running, so that state comes before the page's chunks, and any other after them.
    if (page.state === "running") this.#addState(events, page.state);
    for (const entry of page.entries) this.#addEntry(events, entry);
    if (page.hasMore) return events;
    if (page.progress !== null && page.progress !== this.#progress)
      events.push({ type: "progress", cursor: this.#cursor, value: decodeValue(page.progress) });
    this.#progress = page.progress;
    this.#addState(events, page.state);
    return events;
  }

  get #cursor(): string {
    return `${this.#task}-${this.position}`;
  }

  #addEntry(events: StreamEvent[], { position, step, round, value, resetFrom }: StreamEntry): void {
    this.position = position;
    if (round !== this.#seenRound) this.#seen.clear();
    this.#seenRound = round;
    if (value !== null) {
      this.#seen.add(step);
      events.push({ type: "chunk", cursor: this.#cursor, step, round, value: decodeValue(value) });
    } else if (this.#seen.delete(step) || (this.#after?.position ?? 0) >= (resetFrom ?? Infinity)) {
      events.push({ type: "reset", cursor: this.#cursor, step, round });
    }
  }

  #addState(events: StreamEvent[], state: TaskState): void {
    if (state === this.#state) return;
    this.#state = state;
    events.push({ type: "state", cursor: this.isOver ? `${this.#cursor}-${state}` : this.#cursor, state });
  }
}

function fellBehind(id: string): WatchbillError {
  return new WatchbillError("WATCH_GAP", {
    message: `Task ${JSON.stringify(id)} has continued as new so often that the chunks after this watcher's cursor are gone.`,
    remedy: "Watch again without `after`, to begin at the oldest chunk that is kept.",
    details: { id },
  });
}
