import { type Duration, toMs } from "../base/duration.js";
import { WatchbillError } from "../base/errors.js";
import { label, refuseUnknownOptions, wholeNumber } from "../base/options.js";
import { randomText } from "../base/random.js";
import { decodeValue } from "../base/values.js";
import type { StoreAccess } from "../store/access.js";
import type { LoanRequest } from "../store/operations/tuples.js";
import { encodeTuple, type Matching, type Pattern, patternKeys, type Tuple } from "./tuple.js";
import { type TupleEvent, watchTuples } from "./watch.js";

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

export interface SpaceParts {
  readonly access: StoreAccess;
  /** The lease that loans hang off. A plain client has none. */
  readonly owner: () => string | undefined;
  /** Expires tuples and orders events. A node does that all the time, but there may be none. */
  readonly tidy: () => Promise<void>;
}

const CLIENT_HOLD_MS = 30_000;
const MAX_READ = 100_000;

export function openSpace(name: string, parts: SpaceParts): Space {
  label("space", name);
  const { access, tidy } = parts;
  const { store, calls, poller, hints } = access;
  const keysOf = (pattern: Tuple) => patternKeys(name, pattern);
  const changed = (): void => hints.publish({ kind: "changed" });
  const pollOptions = ({ timeout, signal }: WaitOptions) => ({
    signal,
    timeoutMs: timeout === undefined ? undefined : toMs(timeout, "timeout"),
  });

  function write(tuple: Tuple, options: WriteOptions = {}): Promise<void> {
    refuseUnknownOptions("write", options, ["ttl", "replace", "tx"]);
    access.checkWrite(options.tx);
    const request = {
      ...encodeTuple(name, tuple),
      id: randomText(access.random, 24),
      space: name,
      ttlMs: options.ttl === undefined ? undefined : Math.ceil(toMs(options.ttl, "ttl")),
      replace: options.replace && keysOf(options.replace),
    };
    if (options.tx !== undefined) return Promise.resolve(store.writeTupleInside(options.tx, request));
    return access
      .write(() => store.writeTuple(request))
      .then(changed)
      .then(tidy);
  }

  async function readFirst(pattern: Tuple): Promise<Tuple | undefined> {
    const [body] = await store.readTuples(keysOf(pattern), 1);
    return body === undefined ? undefined : (decodeValue(body) as Tuple);
  }

  /** One take keeps one loan id through all of its tries, so a try whose reply was lost borrows nothing twice. */
  function borrower(pattern: Tuple, { hold }: TakeOptions) {
    access.checkWrite();
    const loan = randomText(access.random, 24);
    const keys = keysOf(pattern);
    const holdMs = hold === undefined ? undefined : Math.ceil(toMs(hold, "hold"));
    const term = (): LoanRequest["term"] => {
      const owner = parts.owner();
      return owner === undefined || holdMs !== undefined ? { holdMs: holdMs ?? CLIENT_HOLD_MS } : { owner };
    };
    let unsure = false;
    const ack = async (): Promise<void> => {
      if (!(await access.write(() => store.acknowledgeLoan(loan)))) throw loanLost();
      changed();
    };
    const release = (): Promise<void> => access.write(() => store.releaseLoan(loan)).then(changed);
    return {
      borrow: async (): Promise<Loan | undefined> => {
        await tidy();
        unsure = true;
        const body = await store.lendTuple({ loan, pattern: keys, term: term() });
        unsure = body !== undefined;
        return body === undefined ? undefined : { tuple: decodeValue(body) as Tuple, ack, release };
      },
      /** A take that ends empty-handed may have borrowed all the same. */
      giveBack: async (): Promise<void> => {
        if (unsure) await calls.persistently(() => store.releaseLoan(loan)).then(changed, () => {});
        unsure = false;
      },
    };
  }

  const space = {
    // A better-sqlite3 transaction cannot await, so with `tx` an error is thrown at once, where it rolls back.
    write: (tuple: Tuple, options?: WriteOptions) =>
      options?.tx === undefined ? (async () => write(tuple, options))() : write(tuple, options),
    async read(pattern: Tuple, options: WaitOptions = {}) {
      refuseUnknownOptions("read", options, ["timeout", "signal"]);
      return poller.until(() => tidy().then(() => readFirst(pattern)), pollOptions(options));
    },
    tryRead: (pattern: Tuple) => calls.briefly(() => tidy().then(() => readFirst(pattern))),
    async readAll(pattern: Tuple, options: { limit?: number } = {}) {
      refuseUnknownOptions("readAll", options, ["limit"]);
      const limit = options.limit === undefined ? MAX_READ + 1 : wholeNumber("limit", options.limit, 1, MAX_READ);
      const bodies = await calls.briefly(() => tidy().then(() => store.readTuples(keysOf(pattern), limit)));
      if (bodies.length > MAX_READ) throw tooMany();
      return bodies.map(decodeValue);
    },
    async take(pattern: Tuple, options: TakeOptions & WaitOptions = {}) {
      refuseUnknownOptions("take", options, ["timeout", "signal", "hold"]);
      const { borrow, giveBack } = borrower(pattern, options);
      let late: Promise<unknown> | undefined;
      let loan: Loan | undefined;
      try {
        loan = await poller.until(borrow, {
          ...pollOptions(options),
          discard: (check) => {
            late = check;
          },
        });
        return loan;
      } finally {
        if (!loan) void Promise.resolve(late).then(giveBack, giveBack);
      }
    },
    async tryTake(pattern: Tuple, options: TakeOptions = {}) {
      refuseUnknownOptions("tryTake", options, ["hold"]);
      const { borrow, giveBack } = borrower(pattern, options);
      return calls.briefly(borrow).catch((error) => {
        void giveBack();
        throw error;
      });
    },
    watch(pattern: Tuple, options: { signal?: AbortSignal } = {}) {
      refuseUnknownOptions("watch", options, ["signal"]);
      return watchTuples(keysOf(pattern), parts, options.signal);
    },
  };
  return space as Space;
}

function loanLost(): WatchbillError {
  return new WatchbillError("LEASE_LOST", {
    message: "This loan has ended, so the tuple was not removed: it has gone back, and may be another taker's.",
    remedy: "Acknowledge sooner or ask for a longer `hold`, and make what you do with a tuple safe to repeat.",
  });
}

function tooMany(): WatchbillError {
  return new WatchbillError("VALUE_TOO_LARGE", {
    message: `More than ${MAX_READ} tuples match.`,
    remedy: "Narrow the pattern, or pass a `limit` to read the oldest.",
  });
}
