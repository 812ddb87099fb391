import { Batcher } from "../../base/batcher.js";
import type { Clock } from "../../base/clock.js";
import { Contention } from "./contention.js";
import type { Grouped } from "../contract.js";
import type { Database, PoolName, RunOptions } from "../database.js";
import type { Announced, Hints } from "../hints.js";
import { inLockstep, inSequence, onlyRow } from "../sql/operation.js";
import type { Operation } from "../sql/query.js";

type Write<Result> = () => Operation<Announced<Result>>;
type Settled<Result> = PromiseSettledResult<Result>;

/** Wraps an operation's result with an empty list of hints. */
export function* withoutHints<Result>(operation: Operation<Result>): Operation<Announced<Result>> {
  return { result: yield* operation, hints: [] };
}

/** Runs operations on the database, and is the one place that publishes their hints. */
export class Runner {
  readonly #database: Database;
  readonly #hints: Hints;
  readonly #clock: Clock;
  readonly #contention = new Map<PoolName, Contention>();

  constructor(database: Database, hints: Hints, clock: Clock) {
    this.#database = database;
    this.#hints = hints;
    this.#clock = clock;
  }

  contentionOf(pool: PoolName): Contention {
    const contention = this.#contention.get(pool) ?? new Contention(this.#database, pool, this.#clock);
    this.#contention.set(pool, contention);
    return contention;
  }

  async write<Result>(write: Write<Result>, options: RunOptions): Promise<Result> {
    const { result, hints } = await this.#database.run(write, options);
    for (const hint of hints) this.#hints.publish(hint);
    return result;
  }

  /** For a write that may have to wait for a caller's open transaction. */
  writeAlone<Result>(write: Write<Result>, pool: PoolName): Promise<Result> {
    return this.contentionOf(pool).sendAlone((options) => this.write(write, options));
  }

  /** Writes in a caller's transaction. The hints wait for its commit, and add nothing to it. */
  writeInside<Result>(tx: unknown, write: Write<Result>): Result | Promise<Result> {
    const publishLater = ({ result, hints, transactionId }: Announced<Result>): Result => {
      if (hints.length > 0)
        this.#database.afterCommit(transactionId, () => {
          for (const hint of hints) this.#hints.publish(hint);
        });
      return result;
    };
    const written = this.#database.runInside(tx, write);
    return written instanceof Promise ? written.then(publishLater) : publishLater(written);
  }

  /** Sends independent writes in shared round trips. */
  writeTogether<Result>(writes: readonly Write<Result>[], options: RunOptions): Promise<Settled<Result>[]> {
    // SQLite has no round trips to save. Run in sequence, each write also sees all that the one before it did.
    const combine = this.#database.hasRoundTrips ? inLockstep : inSequence;
    return this.write(function* () {
      const settled = yield* combine(writes.map((write) => write()));
      return {
        result: settled.map((each) => (each.status === "rejected" ? each : { ...each, value: each.value.result })),
        hints: settled.flatMap((each) => (each.status === "rejected" ? [] : each.value.hints)),
      };
    }, options);
  }

  /** Makes a function that sends a write together with those that arrive at about the same time. */
  groupCommit(pool: PoolName): <Result>(write: Write<Result>, bytes?: number) => Promise<Result> {
    const group = {
      send: (writes: readonly Write<unknown>[], options: RunOptions) => this.writeTogether(writes, options),
    };
    const batcher = new Batcher<Write<unknown>, Grouped<Settled<unknown>>>(this.#clock, (writes) =>
      this.contentionOf(pool).sendGroup(writes, group),
    );
    return async <Result>(write: Write<Result>, bytes = 0): Promise<Result> => {
      const settled = await batcher.add(write, bytes);
      return settled ? (unwrap(settled) as Result) : this.writeAlone(write, pool);
    };
  }

  /**
   * Makes a function that writes an item together with those that arrive at about the same time. Unlike with `groupCommit`,
   * they share their statements too. It gives undefined for an item that `write` left out, or that made its group fail.
   */
  mergedWriteOrNothing<Item, Result>(
    write: (items: readonly Item[]) => Operation<Announced<(Result | undefined)[]>>,
    pool: PoolName,
  ): (item: Item, bytes?: number) => Promise<Result | undefined> {
    const send = (items: readonly Item[], options: RunOptions) => this.write(() => write(items), options);
    const batcher = new Batcher<Item, Grouped<Result>>(this.#clock, (items) =>
      this.contentionOf(pool).sendGroup(items, { send }),
    );
    return (item, bytes) => batcher.add(item, bytes);
  }

  /** The same for a `write` that leaves nothing out. An item that made its group fail is sent alone. */
  mergedWrite<Item, Result extends NonNullable<unknown>>(
    write: (items: readonly Item[]) => Operation<Announced<Result[]>>,
    pool: PoolName,
  ): (item: Item, bytes?: number) => Promise<Result> {
    const together = this.mergedWriteOrNothing(write, pool);
    return async (item, bytes) =>
      (await together(item, bytes)) ?? onlyRow(await this.writeAlone(() => write([item]), pool));
  }

  /** The same for reads. */
  mergedRead<Item, Result>(
    read: (items: readonly Item[]) => Operation<Result[]>,
    options: RunOptions,
  ): (item: Item) => Promise<Result> {
    const batcher = new Batcher(this.#clock, (items: Item[]) => this.#database.run(() => read(items), options));
    return (item) => batcher.add(item);
  }

  /** Makes a function that sends a read together with those that arrive at about the same time. */
  groupRead(options: RunOptions): <Result>(read: () => Operation<Result>) => Promise<Result> {
    const batcher = new Batcher<() => Operation<unknown>, Settled<unknown>>(this.#clock, (reads) =>
      this.#database.run(() => inLockstep(reads.map((read) => read())), options),
    );
    return async <Result>(read: () => Operation<Result>) => unwrap(await batcher.add(read)) as Result;
  }
}

function unwrap<Result>(settled: Settled<Result>): Result {
  if (settled.status === "rejected") throw settled.reason;
  return settled.value;
}
