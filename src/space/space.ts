import type { CallerTransaction } from "../definitions/caller-transaction.js";
import type { Duration } from "../base/duration.js";
import type { Matching, Pattern, Tuple } from "../definitions/tuple.js";
import type { TupleEvent } from "./watch.js";

export interface WriteOptions<Shape extends Tuple = Tuple> {
  /** The tuple expires after this long, by the store's clock. Default: never. */
  ttl?: Duration;
  /** First removes the tuples that match this pattern, in the same transaction. */
  replace?: Pattern<Shape>;
  /** The caller's own open transaction, as for `enqueue`. */
  tx?: CallerTransaction;
}

export interface WaitOptions {
  /** The call resolves to `undefined` after this long. Default: no limit. */
  timeout?: Duration;
  signal?: AbortSignal;
}

export interface TakeOptions {
  /**
   * The tuple returns to the space after this long, unless it is acknowledged. Default: when the node stops or is
   * evicted, or 30 s for a plain client.
   */
  hold?: Duration;
}

export interface ReleaseOptions {
  /** The tuple stays hidden for this long, so that takers get the ones behind it. Default: 0. */
  delay?: Duration;
}

/** A taken tuple. It is hidden from everyone else until it is acknowledged, or returns to the space. */
export interface Loan<Taken extends Tuple = Tuple> {
  readonly tuple: Taken;
  /** How many times the tuple has been taken, this loan included. It is 1 the first time. */
  readonly deliveries: number;
  /** Removes the tuple permanently. Throws `LEASE_LOST` if the loan has ended and the tuple has returned. */
  ack(): Promise<void>;
  /**
   * Returns the tuple to the space, at its original position in the order. It does nothing if the loan has ended.
   *
   * @example
   * ```ts
   * import { ANY, connect } from "watchbill";
   *
   * const loan = await connect().space("jobs").take(["resize", ANY]);
   * await loan.release({ delay: loan.deliveries * 1000 });
   * ```
   */
  release(options?: ReleaseOptions): Promise<void>;
  /**
   * Makes the loan last at least `hold` from now. The default is the `hold` that it was taken with. A loan that lasts
   * as long as its node needs no renewal, and is only checked.
   *
   * @throws `LEASE_LOST` if the loan has ended.
   * @example
   * ```ts
   * import { ANY, connect } from "watchbill";
   *
   * const loan = await connect().space("jobs").take(["resize", ANY], { hold: "10s" });
   * await loan.renew({ hold: "1m" });
   * ```
   */
  renew(options?: TakeOptions): Promise<void>;
}

/**
 * A shared collection of tuples in the store. `Shape` is the type of its tuples, or a union of types. The oldest match
 * always comes first.
 *
 * Any method can fail with `INVALID_OPTION` for a bad tuple, pattern or option, with `NOT_STORABLE` or
 * `VALUE_TOO_LARGE` for a value that cannot be stored, and with `STOPPED` once the client has stopped.
 */
export interface Space<Shape extends Tuple = Tuple> {
  /**
   * Adds a tuple.
   *
   * @throws `SPACE_FULL` if the space is full, and `STORE_UNAVAILABLE` if the store cannot be reached.
   * @example
   * ```ts
   * import { connect } from "watchbill";
   *
   * await connect().space("jobs").write(["resize", 7], { ttl: "1h" });
   * ```
   */
  write(tuple: Readonly<Shape>, options?: WriteOptions<Shape>): Promise<void>;
  /**
   * Waits for a matching tuple, and leaves it in the space. The wait continues through a store outage.
   *
   * @throws The reason of `signal`, if that aborts.
   * @example
   * ```ts
   * import { ANY, connect } from "watchbill";
   *
   * const [, , url] = await connect().space("jobs").read(["resized", 7, ANY]);
   * ```
   */
  read<const P extends Pattern<Shape>>(
    pattern: P,
    options?: { signal?: AbortSignal; timeout?: never },
  ): Promise<Matching<Shape, P>>;
  /** With a `timeout`, `read` resolves to `undefined` if no tuple matches in time. */
  read<const P extends Pattern<Shape>>(pattern: P, options: WaitOptions): Promise<Matching<Shape, P> | undefined>;
  /**
   * Like `read`, but resolves to `undefined` at once if no tuple matches.
   *
   * @throws `STORE_UNAVAILABLE` if the store cannot be reached.
   * @example
   * ```ts
   * import { connect } from "watchbill";
   *
   * const paused = (await connect().space("flags").tryRead(["paused"])) !== undefined;
   * ```
   */
  tryRead<const P extends Pattern<Shape>>(pattern: P): Promise<Matching<Shape, P> | undefined>;
  /**
   * Reads the matching tuples, oldest first, without waiting.
   *
   * @throws `VALUE_TOO_LARGE` if there is no `limit` and more than 100,000 tuples match, and `STORE_UNAVAILABLE` if the
   * store cannot be reached.
   * @example
   * ```ts
   * import { ANY, connect } from "watchbill";
   *
   * const oldest = await connect().space("jobs").readAll(["resize", ANY], { limit: 10 });
   * ```
   */
  readAll<const P extends Pattern<Shape>>(pattern: P, options?: { limit?: number }): Promise<Matching<Shape, P>[]>;
  /**
   * Waits for a matching tuple and borrows it. Call `ack()` to remove it, or it returns to the space. The wait
   * continues through a store outage.
   *
   * @throws The reason of `signal`, if that aborts. No tuple is then consumed.
   * @example
   * ```ts
   * import { ANY, connect } from "watchbill";
   *
   * const loan = await connect().space("jobs").take(["resize", ANY], { hold: "1m" });
   * console.log(loan.tuple);
   * await loan.ack();
   * ```
   */
  take<const P extends Pattern<Shape>>(
    pattern: P,
    options?: TakeOptions & { signal?: AbortSignal; timeout?: never },
  ): Promise<Loan<Matching<Shape, P>>>;
  /** With a `timeout`, `take` resolves to `undefined` if no tuple matches in time. */
  take<const P extends Pattern<Shape>>(
    pattern: P,
    options: TakeOptions & WaitOptions,
  ): Promise<Loan<Matching<Shape, P>> | undefined>;
  /**
   * Like `take`, but resolves to `undefined` at once if no tuple matches.
   *
   * @throws `STORE_UNAVAILABLE` if the store cannot be reached.
   * @example
   * ```ts
   * import { ANY, connect } from "watchbill";
   *
   * const loan = await connect().space("jobs").tryTake(["resize", ANY]);
   * await loan?.ack();
   * ```
   */
  tryTake<const P extends Pattern<Shape>>(
    pattern: P,
    options?: TakeOptions,
  ): Promise<Loan<Matching<Shape, P>> | undefined>;
  /**
   * Yields each write, take and expiry of a matching tuple from this call on. All watchers see the same order. Aborting
   * `signal` ends the iteration.
   *
   * @throws `WATCH_GAP` if the watcher falls more than a minute behind, and `STORE_UNAVAILABLE` if the store cannot be
   * reached when the watch begins.
   * @example
   * ```ts
   * import { ANY, connect } from "watchbill";
   *
   * for await (const { type, tuple } of connect().space("jobs").watch(["resize", ANY])) console.log(type, tuple);
   * ```
   */
  watch<const P extends Pattern<Shape>>(
    pattern: P,
    options?: { signal?: AbortSignal },
  ): AsyncIterableIterator<TupleEvent<Matching<Shape, P>>>;
}
