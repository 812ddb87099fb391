import { toMs } from "../base/duration.js";
import { WatchbillError } from "../base/errors.js";
import { ignore } from "../base/ignore.js";
import { label, refuseUnknownOptions } from "../base/options.js";
import { randomText } from "../base/random.js";
import type { StoreAccess } from "../store/access.js";
import type { LoanRequest } from "../store/operations/tuples.js";
import { pollOptions, readsOf } from "./reads.js";
import type { Loan, Space, TakeOptions, WaitOptions, WriteOptions } from "./space.js";
import { decodeTuple, encodeTuple, patternKeys, type Tuple } from "./tuple.js";
import { watchTuples } from "./watch.js";

interface SpaceParts {
  readonly access: StoreAccess;
  /** The lease that loans hang off. A plain client has none. */
  readonly owner: () => string | undefined;
  /** Expires tuples and orders events. A node does that all the time, but there may be none. */
  readonly tidy: () => Promise<void>;
}

const CLIENT_HOLD_MS = 30_000;

export function openSpace(name: string, parts: SpaceParts): Space {
  label("space", name);
  const { access, tidy } = parts;
  const { store, calls, poller, hints } = access;
  const keysOf = (pattern: Tuple) => patternKeys(name, pattern);
  const changed = (): void => hints.publish({ kind: "changed" });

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
    let mayHoldLoan = false;
    const ack = async (): Promise<void> => {
      if (!(await access.write(() => store.acknowledgeLoan(loan)))) throw loanLost();
      changed();
    };
    const release = (): Promise<void> => access.write(() => store.releaseLoan(loan)).then(changed);
    return {
      borrow: async (): Promise<Loan | undefined> => {
        await tidy();
        mayHoldLoan = true;
        const body = await store.lendTuple({ loan, pattern: keys, term: term() });
        mayHoldLoan = body !== undefined;
        return body === undefined ? undefined : { tuple: decodeTuple(body), ack, release };
      },
      /** A take that ends empty-handed may have borrowed all the same. */
      giveBack: async (): Promise<void> => {
        if (mayHoldLoan) await calls.persistently(() => store.releaseLoan(loan)).then(changed, ignore);
        mayHoldLoan = false;
      },
    };
  }

  const space = {
    ...readsOf(name, access, async (pattern, limit) => {
      await tidy();
      return (await store.readTuples(pattern, limit)).map(decodeTuple);
    }),
    // A better-sqlite3 transaction cannot await, so with `tx` an error is thrown at once, where it rolls back.
    write: (tuple: Tuple, options?: WriteOptions) =>
      options?.tx === undefined ? (async () => write(tuple, options))() : write(tuple, options),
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
      return watchTuples(keysOf(pattern), access, tidy, options.signal);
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
