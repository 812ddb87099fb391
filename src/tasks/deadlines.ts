import type { Cancel, Clock } from "../base/clock.js";
import type { Attempt } from "./attempt.js";

interface Line {
  /** Attempts with one timeout fall due in the order in which they started, so one timer serves them all. */
  readonly attempts: Set<Attempt>;
  cancelTimer: Cancel | undefined;
}

const deadlineOf = (attempt: Attempt | undefined): number =>
  attempt ? (attempt.startedAt as number) + attempt.plan.timeoutMs : Infinity;
const firstIn = (line: Line): Attempt | undefined => line.attempts.values().next().value;

/** Times attempts out, and keeps the earliest deadline where the watch thread can see it. */
export class Deadlines {
  readonly #clock: Clock;
  readonly #publish: (earliest: number) => void;
  readonly #lines = new Map<number, Line>();
  #earliest = Infinity;

  constructor(clock: Clock, publish: (earliest: number) => void) {
    this.#clock = clock;
    this.#publish = publish;
  }

  /** Call before the handler's first line, which may never yield. */
  add(attempt: Attempt): void {
    const { timeoutMs } = attempt.plan;
    let line = this.#lines.get(timeoutMs);
    if (!line) this.#lines.set(timeoutMs, (line = { attempts: new Set(), cancelTimer: undefined }));
    line.attempts.add(attempt);
    if (!line.cancelTimer) this.#arm(line);
    if (deadlineOf(attempt) < this.#earliest) this.#publish((this.#earliest = deadlineOf(attempt)));
  }

  remove(attempt: Attempt): void {
    if (!this.#lines.get(attempt.plan.timeoutMs)?.attempts.delete(attempt) || deadlineOf(attempt) > this.#earliest)
      return;
    this.#earliest = Infinity;
    for (const line of this.#lines.values()) this.#earliest = Math.min(this.#earliest, deadlineOf(firstIn(line)));
    this.#publish(this.#earliest);
  }

  #arm(line: Line): void {
    line.cancelTimer = this.#clock.after(deadlineOf(firstIn(line)) - this.#clock.now(), () => {
      while (deadlineOf(firstIn(line)) <= this.#clock.now()) firstIn(line)?.timeOut();
      line.cancelTimer = undefined;
      if (line.attempts.size > 0) this.#arm(line);
    });
  }

  stop(): void {
    for (const line of this.#lines.values()) line.cancelTimer?.();
  }
}
