import { WakeableLoop } from "../base/wakeable-loop.js";
import { type Cancel, sleep } from "../base/clock.js";
import { positiveMs } from "../base/duration.js";
import { inEmptyContext } from "../base/empty-context.js";
import { hasCode, WatchbillError } from "../base/errors.js";
import { CancelToken } from "../base/cancel-token.js";
import { ignore } from "../base/ignore.js";
import { type Logger, withFields } from "../base/logger.js";
import { checkOptions } from "../base/options.js";
import type { LeaseState } from "../liveness/lease-state.js";
import type { StoreAccess } from "../store/access.js";
import { stopped } from "../store/errors.js";
import type { Term } from "../store/contract.js";
import { toErrorData } from "../definitions/error-data.js";
import { inMaintenance } from "../definitions/abort-reasons.js";
import type { Producer } from "../client/producer.js";
import type { Singleton, SingletonContext } from "../definitions/singleton.js";
import { shield } from "../execution/thrown-errors.js";
import { transact } from "../execution/transaction.js";
import type { RunLog } from "../definitions/run.js";
import type { Scheduler } from "./scheduler.js";

/**
 * How long a singleton may run after its node's last committed heartbeat. It must be more than the 1 s between an idle
 * node's heartbeats, and less than the 2.75 s after which a peer may evict a node on a guess. See `EVICT_AFTER_MS`.
 */
export const SINGLETON_GRACE_MS = 2500;
const LEADER_HEAD_START_MS = 150;
/** How long to wait for a singleton that was told to stop, before it may be started again regardless. */
const STOP_TIMEOUT_MS = 5000;

export interface SingletonRunnerDependencies {
  readonly access: StoreAccess;
  readonly producer: Producer;
  readonly context: unknown;
  readonly logger: Logger;
  readonly handlerLogger: Logger;
  readonly lease: LeaseState;
  readonly scheduler: Pick<Scheduler, "onPoll">;
  readonly isLeaderOrAlone: () => boolean;
  readonly isReadOnly: () => boolean;
}

/** Runs one singleton on this node: it waits to acquire the singleton lock, and keeps it while heartbeats commit. */
export class SingletonRunner {
  readonly name: string;
  readonly #singleton: Singleton;
  readonly #deps: SingletonRunnerDependencies;
  readonly #loop: WakeableLoop;
  #mayBeVacant = true;
  /** The node id under which this runner may hold the lock. */
  #heldAs: string | undefined;
  #giveUpToken: CancelToken | undefined;
  #checkLease: (() => void) | undefined;

  constructor(singleton: Singleton, deps: SingletonRunnerDependencies) {
    this.name = singleton.name;
    this.#singleton = singleton;
    this.#deps = deps;
    this.#loop = new WakeableLoop(deps.access.clock);
    deps.lease.onChange(() => this.wake());
    deps.scheduler.onPoll(({ heldSingletons }) => {
      // A lock in this node's own name counts as vacant too: a request that it had given up on may have been granted.
      if (heldSingletons.some(({ name, owner }) => name === this.name && owner !== deps.lease.owner)) return;
      this.#mayBeVacant = true;
      this.#loop.wake();
    });
  }

  /** Checks again whether the singleton may run here. Call when the node's degradation level changes. */
  wake(): void {
    this.#checkLease?.();
    this.#loop.wake();
  }

  /** Waits no longer for a singleton that was told to stop, so that no timer outlives the node. */
  abandon(): void {
    this.#giveUpToken?.cancel(stopped());
  }

  /** Throws what the singleton throws, so that a supervisor starts it again with backoff. */
  async run(stopping: AbortSignal): Promise<void> {
    const { store, clock } = this.#deps.access;
    try {
      await this.#loop.run(stopping, async () => {
        const owner = this.#deps.lease.owner;
        if (this.#deps.isReadOnly()) return this.#release();
        if (owner === undefined || this.#leaseLeftMs() <= 0) return;
        if (!this.#mayBeVacant && this.#heldAs !== owner) return;
        if (this.#heldAs !== owner && !this.#deps.isLeaderOrAlone()) await sleep(clock, LEADER_HEAD_START_MS, stopping);
        this.#mayBeVacant = false;
        // Set before the request, because the reply may be lost after the store has granted the lock.
        this.#heldAs = owner;
        const fence = await store.acquireSingleton(this.name, owner);
        if (fence === undefined) this.#heldAs = undefined;
        else await this.#serve({ name: this.name, owner, fence }, stopping);
      });
    } finally {
      // If this fails, the lock is freed when the lease ends.
      if (stopping.aborted) await this.#release().catch(ignore);
    }
  }

  async #release(): Promise<void> {
    if (this.#heldAs === undefined) return;
    const { store } = this.#deps.access;
    await store.releaseSingleton(this.name, this.#heldAs);
    this.#heldAs = undefined;
  }

  #leaseLeftMs(): number {
    return this.#deps.lease.lastHeartbeatAt + SINGLETON_GRACE_MS - this.#deps.access.clock.now();
  }

  async #serve(term: Term, stopping: AbortSignal): Promise<void> {
    const { clock } = this.#deps.access;
    const [stopToken, giveUpToken] = [new CancelToken(), new CancelToken()];
    let cancelTimer: Cancel | undefined;
    const end = (reason: Error): void => {
      if (stopToken.reason) return;
      cancelTimer?.();
      cancelTimer = clock.after(STOP_TIMEOUT_MS, () => giveUpToken.cancel(reason));
      stopToken.cancel(shield(reason));
    };
    const check = (): void => {
      if (stopToken.reason) return;
      if (this.#deps.lease.owner !== term.owner || this.#leaseLeftMs() <= 0) return end(leaseInDoubt(term));
      if (this.#deps.isReadOnly()) return end(inMaintenance());
      cancelTimer?.();
      cancelTimer = clock.after(this.#leaseLeftMs(), check);
    };
    const stop = (): void => end(stopping.reason);
    this.#checkLease = check;
    this.#giveUpToken = giveUpToken;
    stopping.addEventListener("abort", stop);
    try {
      check();
      if (stopToken.reason || stopping.aborted) return;
      await giveUpToken.race(inEmptyContext(async () => this.#singleton.run(this.#contextFor(term, stopToken, end))));
      if (!stopToken.reason) throw new Error("It returned before it was told to stop.");
    } catch (error) {
      const fields = { singleton: this.name, fence: term.fence };
      if (giveUpToken.reason)
        this.#deps.logger.warn(fields, "A singleton ignores its signal. Only its fence stops it now.");
      if (!stopToken.reason)
        throw new Error(`Singleton ${JSON.stringify(this.name)} ended: ${toErrorData(error).message}`, {
          cause: error,
        });
    } finally {
      end(leaseInDoubt(term));
      cancelTimer?.();
      stopping.removeEventListener("abort", stop);
      this.#checkLease = undefined;
    }
  }

  #contextFor(term: Term, cancelToken: CancelToken, end: (reason: Error) => void): SingletonContext {
    const { access, context, handlerLogger } = this.#deps;
    return {
      signal: cancelToken.signal,
      fence: term.fence,
      context,
      log: withFields(handlerLogger, { singleton: term.name, fence: term.fence }) as RunLog,
      transaction: async (fn, options = {}) => {
        checkOptions("transaction", options, { timeout: "value" });
        access.checkWrite();
        const timeoutMs = options.timeout === undefined ? undefined : positiveMs(options.timeout, "timeout");
        return (await transact(this.#deps, fn, (body) =>
          access.store.singletonTransaction({ cancelToken, timeoutMs, body }, term),
        ).catch((error) => {
          // The lease may still be good: a delayed request from this same node can have begun a new term.
          if (hasCode(error, "LEASE_LOST") && error.details.fence === term.fence) end(error);
          throw error;
        })) as never;
      },
    };
  }
}

function leaseInDoubt({ name }: Term): WatchbillError {
  return new WatchbillError("LEASE_LOST", {
    message: `This node can no longer be sure that it alone runs the singleton ${JSON.stringify(name)}.`,
    remedy: "Return promptly. It starts again, here or on another node.",
    details: { name },
  });
}
