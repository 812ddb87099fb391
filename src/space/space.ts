import type { Duration } from "../base/duration.js";
import type { Matching, Pattern, Tuple } from "./tuple.js";
import type { TupleEvent } from "./watch.js";

export interface WriteOptions<Shape extends Tuple = Tuple> {
  /** After this long, by the store's clock, the tuple is gone. */
  ttl?: Duration;
  /** Removes the tuples that match, in the same transaction. */
  replace?: Pattern<Shape>;
  /** The caller's own open transaction, as for `enqueue`. */
  tx?: unknown;
}

export interface WaitOptions {
  /** Gives `undefined` after this long. Default: no limit. */
  timeout?: Duration;
  signal?: AbortSignal;
}

export interface TakeOptions {
  /** The tuple returns after this long unless acknowledged. Default: when the node is evicted, or 30 s for a client. */
  hold?: Duration;
}

/** A tuple that nobody else can see until it is released. */
export interface Loan<Taken extends Tuple = Tuple> {
  readonly tuple: Taken;
  /** Removes the tuple for good. Throws `LEASE_LOST` if it has gone back meanwhile. */
  ack(): Promise<void>;
  /** Puts it back, in its old place. */
  release(): Promise<void>;
}

/** `Shape` is the kind of tuple in the space, or a union of kinds. The oldest match always comes first. */
export interface Space<Shape extends Tuple = Tuple> {
  write(tuple: Readonly<Shape>, options?: WriteOptions<Shape>): Promise<void>;
  read<const P extends Pattern<Shape>>(
    pattern: P,
    options?: { signal?: AbortSignal; timeout?: never },
  ): Promise<Matching<Shape, P>>;
  read<const P extends Pattern<Shape>>(pattern: P, options: WaitOptions): Promise<Matching<Shape, P> | undefined>;
  tryRead<const P extends Pattern<Shape>>(pattern: P): Promise<Matching<Shape, P> | undefined>;
  /** Without a `limit`, more than 100,000 matches are an error. */
  readAll<const P extends Pattern<Shape>>(pattern: P, options?: { limit?: number }): Promise<Matching<Shape, P>[]>;
  take<const P extends Pattern<Shape>>(
    pattern: P,
    options?: TakeOptions & { signal?: AbortSignal; timeout?: never },
  ): Promise<Loan<Matching<Shape, P>>>;
  take<const P extends Pattern<Shape>>(
    pattern: P,
    options: TakeOptions & WaitOptions,
  ): Promise<Loan<Matching<Shape, P>> | undefined>;
  tryTake<const P extends Pattern<Shape>>(
    pattern: P,
    options?: TakeOptions,
  ): Promise<Loan<Matching<Shape, P>> | undefined>;
  /** What happens to matching tuples from this call on, in one order for all watchers. */
  watch<const P extends Pattern<Shape>>(
    pattern: P,
    options?: { signal?: AbortSignal },
  ): AsyncIterableIterator<TupleEvent<Matching<Shape, P>>>;
}
