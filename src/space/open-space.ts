import { type Duration, toMs } from "../base/duration.js";
import { WatchbillError } from "../base/errors.js";
import { ignore } from "../base/ignore.js";
import { checkOptions, label } from "../base/options.js";
import { randomText } from "../base/random.js";
import type { StoreAccess } from "../store/access.js";
import type { LoanRequest } from "../store/contract.js";
import { pollOptions, readMethods } from "./reads.js";
import type { Loan, ReleaseOptions, Space, TakeOptions, WaitOptions, WriteOptions } from "./space.js";
import { decodeTuple, encodeTuple, patternKeys, type Tuple } from "../definitions/tuple.js";
import { watchTuples } from "./watch.js";

interface SpaceDependencies {
  readonly access: StoreAccess;
  /** The node's lease. A loan with no `hold` lasts as long as that lease. A plain client has none. */
  readonly owner: () => string | undefined;
  /** Expires tuples and orders their events, which a plain client must do in case no node is running. */
  readonly maintain: () => Promise<void>;
}

/** How long a plain client's loan lasts by default. */
const CLIENT_HOLD_MS = 30_000;

const wholeMs = (duration: Duration | undefined, name: string): number | undefined =>
  duration === undefined ? undefined : Math.ceil(toMs(duration, name));

export function openSpace(name: string, dependencies: SpaceDependencies): Space {
  label("space", name);
  const { access, maintain } = dependencies;
  const { store, calls, poller } = access;
  const keysOf = (pattern: Tuple) => patternKeys(name, pattern);

  function write(tuple: Tuple, options: WriteOptions = {}): Promise<void> {
    checkOptions("write", options, { ttl: "value", replace: "value", tx: "value" });
    access.checkWrite(options.tx);
    const request = {
      ...encodeTuple(name, tuple),
      id: randomText(access.random, 24),
      space: name,
      ttlMs: wholeMs(options.ttl, "ttl"),
      replace: options.replace && keysOf(options.replace),
    };
    if (options.tx !== undefined) return Promise.resolve(store.writeTupleInside(options.tx, request));
    return access.write(() => store.writeTuple(request)).then(maintain);
  }

  /**
   * Prepares one `take` or `tryTake`. All its tries use the same loan id, so a retry after a lost reply cannot borrow a
   * second tuple.
   */
  function borrower(pattern: Tuple, { hold }: TakeOptions) {
    access.checkWrite();
    let loan = randomText(access.random, 24);
    const keys = keysOf(pattern);
    const holdMs = wholeMs(hold, "hold");
    const term = (): LoanRequest["term"] => {
      const owner = dependencies.owner();
      return owner === undefined || holdMs !== undefined ? { holdMs: holdMs ?? CLIENT_HOLD_MS } : { owner };
    };
    let mayHoldLoan = false;
    const ack = async (): Promise<void> => {
      if (!(await access.write(() => store.acknowledgeLoan(loan)))) throw loanLost("the tuple was not removed");
    };
    const release = async (options: ReleaseOptions = {}): Promise<void> => {
      checkOptions("release", options, { delay: "value" });
      const delayMs = wholeMs(options.delay, "delay");
      await access.write(() => store.releaseLoan(loan, delayMs));
    };
    const renew = async (options: TakeOptions = {}): Promise<void> => {
      checkOptions("renew", options, { hold: "value" });
      const renewedMs = wholeMs(options.hold, "hold") ?? holdMs ?? CLIENT_HOLD_MS;
      if (!(await access.write(() => store.renewLoan(loan, renewedMs)))) throw loanLost("it was not renewed");
    };
    return {
      borrow: async (): Promise<Loan | undefined> => {
        await maintain();
        // A try that fails may still commit, even after a later one has found nothing.
        const hadFailedTry = mayHoldLoan;
        mayHoldLoan = true;
        let { body, deliveries, hasEnded } = await store.lendTuple({ loan, pattern: keys, term: term() });
        if (hasEnded) {
          loan = randomText(access.random, 24);
          ({ body, deliveries } = await store.lendTuple({ loan, pattern: keys, term: term() }));
        }
        mayHoldLoan = hadFailedTry || body !== undefined;
        if (body === undefined || deliveries === undefined) return undefined;
        return { tuple: decodeTuple(body), deliveries, ack, release, renew };
      },
      /** Releases a loan that the caller never received, as when the take was aborted or the store's reply was lost. */
      releaseUndelivered: async (): Promise<void> => {
        if (mayHoldLoan) await calls.persistently(() => store.releaseLoan(loan)).catch(ignore);
        mayHoldLoan = false;
      },
    };
  }

  const space = {
    ...readMethods(name, access, async (pattern, limit) => {
      await maintain();
      return (await store.findTuples(pattern, { limit })).map(({ body }) => decodeTuple(body));
    }),
    // With `tx`, errors are thrown synchronously: a better-sqlite3 transaction cannot await, and only a throw rolls it
    // back. Without `tx`, they are rejections.
    write: (tuple: Tuple, options?: WriteOptions) =>
      options?.tx === undefined ? (async () => write(tuple, options))() : write(tuple, options),
    async take(pattern: Tuple, options: TakeOptions & WaitOptions = {}) {
      checkOptions("take", options, { timeout: "value", signal: "signal", hold: "value" });
      const { borrow, releaseUndelivered } = borrower(pattern, options);
      let abandonedTry: Promise<unknown> | undefined;
      let loan: Loan | undefined;
      try {
        loan = await poller.until(borrow, {
          ...pollOptions(options),
          discard: (check) => {
            abandonedTry = check;
          },
        });
        return loan;
      } finally {
        if (!loan) void Promise.resolve(abandonedTry).then(releaseUndelivered, releaseUndelivered);
      }
    },
    async tryTake(pattern: Tuple, options: TakeOptions = {}) {
      checkOptions("tryTake", options, { hold: "value" });
      const { borrow, releaseUndelivered } = borrower(pattern, options);
      let loan: Loan | undefined;
      try {
        loan = await calls.briefly(borrow);
        return loan;
      } finally {
        if (!loan) void releaseUndelivered();
      }
    },
    watch(pattern: Tuple, options: { signal?: AbortSignal } = {}) {
      checkOptions("watch", options, { signal: "signal" });
      return watchTuples(keysOf(pattern), access, maintain, options.signal);
    },
  };
  return space as Space;
}

function loanLost(consequence: string): WatchbillError {
  return new WatchbillError("LEASE_LOST", {
    message: `This loan has ended, so ${consequence}. The tuple may have been taken again.`,
    remedy: "Ask for a longer `hold` or call `renew()` in time, and make what you do with a tuple safe to repeat.",
  });
}
