import type { Clock } from "../../base/clock.js";
import type { RunOptions, TransactionPlan } from "../../store/database.js";
import { literal, type Operation, type Row } from "../../store/query.js";
import { SqliteDatabase } from "../../store/sqlite/database.js";
import { IN_MEMORY } from "../../store/sqlite/file.js";
import { installTriggers, type RawChange, takeChanges } from "./changes.js";

const OWN = { lane: "client", access: "write" } as const;

/** Who asked for a commit: a process, by its pid. */
export type OnCommit = (changes: readonly RawChange[], pid: number) => void;

/** The real SQLite store, in memory, with a clock that can be set and an observer of every commit. */
export class SharedStore {
  readonly database: SqliteDatabase;
  /** How far the store's clock has been moved. */
  offsetMs = 0;
  hasClockMoved = false;
  readonly #clock: Clock;
  readonly #observers = new Set<OnCommit>();

  constructor(clock: Clock) {
    this.#clock = clock;
    this.database = new SqliteDatabase({
      path: IN_MEMORY,
      migrate: true,
      forBeats: false,
      clock: {
        now: () => clock.now(),
        wallNow: () => this.now(),
        after: (delayMs, callback) => clock.after(delayMs, callback),
        defer: (callback) => clock.defer(callback),
      },
    });
  }

  open(): Promise<void> {
    return this.database.run(installTriggers, OWN);
  }

  now(): number {
    return this.#clock.wallNow() + this.offsetMs;
  }

  onCommit(observer: OnCommit): void {
    this.#observers.add(observer);
  }

  /** For the checker. */
  query(text: string): Promise<Row[]> {
    return this.database.run(() => literal(text)[Symbol.iterator](), OWN);
  }

  run<Result>(pid: number, operation: () => Operation<Result>, options: RunOptions): Promise<Result> {
    if (options.access !== "write") return this.database.run(operation, options);
    return this.database.run(() => this.#observed(pid, operation()), options);
  }

  transaction<Value, Result>(pid: number, plan: TransactionPlan<Value, Result>): Promise<Result> {
    return this.database.transaction({ ...plan, seal: (value) => this.#observed(pid, plan.seal(value)) });
  }

  /** In memory a commit cannot fail, so an operation that gets to its end has committed. */
  *#observed<Result>(pid: number, operation: Operation<Result>): Operation<Result> {
    const result = yield* operation;
    const changes = yield* takeChanges();
    if (changes.length > 0) for (const observer of this.#observers) observer(changes, pid);
    return result;
  }
}
