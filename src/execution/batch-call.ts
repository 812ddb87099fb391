import { types } from "node:util";
import type { Cancel } from "../base/clock.js";
import { type Deferred, deferred } from "../base/deferred.js";
import { WatchbillError } from "../base/errors.js";
import { withFields } from "../base/logger.js";
import type { RunLog } from "../definitions/run.js";
import { never } from "./journal.js";
import type { StepHost } from "./steps/step.js";

/** How long tasks that have joined wait for the next one to. */
const STRAGGLER_MS = 250;

interface Joined {
  readonly input: unknown;
  readonly result: Deferred<unknown>;
}

interface Call<Member> {
  /** Those of its attempts that have not closed. */
  readonly open: Set<Member>;
  readonly abort: AbortController;
}

/**
 * Calls the handler for one batch. Each of its tasks has an attempt of its own, which checks its input, joins, and waits for
 * its own result. The handler is called once every attempt has joined or closed.
 *
 * Middleware may hold some attempts back until others have ended, as a pool of connections does, or may join again after a
 * failure. Those get a later call. Calls never overlap, because the batch has one slot, and one place under each limit.
 */
export class BatchCall<Member extends StepHost = StepHost> {
  /** The attempts that have not closed, in the order of their tasks. */
  readonly #members = new Set<Member>();
  /** The attempts that wait for the next call. */
  readonly #joined = new Map<Member, Joined>();
  /** The attempts that wait for other tasks, or whose latest call had others too and has thrown or has yet to end. */
  readonly #sharingBlame = new Set<Member>();
  #call: Call<Member> | undefined;
  #cancelStragglerTimer: Cancel | undefined;

  get members(): Member[] {
    return [...this.#members];
  }

  get isOver(): boolean {
    return this.#members.size === 0;
  }

  /** Whether a failure of this attempt now could be another task's fault. */
  sharesBlame(member: Member): boolean {
    return this.#sharingBlame.has(member);
  }

  add(member: Member): void {
    this.#members.add(member);
  }

  join(member: Member, input: unknown): Promise<unknown> {
    if (!this.#members.has(member)) return never();
    const joined = this.#joined.get(member) ?? { input, result: deferred<unknown>() };
    this.#joined.set(member, joined);
    if (this.#members.size > 1) this.#sharingBlame.add(member);
    this.#callIfGathered();
    return joined.result.promise;
  }

  /** `reason` is set if the attempt was aborted. */
  leave(member: Member, reason: Error | undefined): void {
    this.#members.delete(member);
    this.#joined.delete(member);
    const call = this.#call;
    if (call?.open.delete(member) && call.open.size === 0) {
      this.#call = undefined;
      if (reason) call.abort.abort(reason);
    }
    // Deferred, because whatever closed this attempt may be about to close the others.
    if (this.#joined.size > 0) queueMicrotask(() => this.#callIfGathered());
    else this.#stopStragglerTimer();
  }

  #callIfGathered(): void {
    if (this.#call || this.#joined.size === 0) return;
    if (this.#joined.size === this.#members.size) this.#callJoined();
    else if (!this.#cancelStragglerTimer) this.#awaitStragglers();
  }

  #awaitStragglers(): void {
    const [first] = this.#members;
    const count = this.#joined.size;
    this.#cancelStragglerTimer = first?.services.access.clock.after(STRAGGLER_MS, () =>
      this.#joined.size > count ? this.#awaitStragglers() : this.#callJoined(),
    );
  }

  #stopStragglerTimer(): void {
    this.#cancelStragglerTimer?.();
    this.#cancelStragglerTimer = undefined;
  }

  #callJoined(): void {
    this.#stopStragglerTimer();
    const members = this.members.filter((member) => this.#joined.has(member));
    const joined = members.map((member) => this.#joined.get(member) as Joined);
    const call = (this.#call = { open: new Set(members), abort: new AbortController() });
    this.#joined.clear();
    for (const member of members)
      if (members.length > 1) this.#sharingBlame.add(member);
      else this.#sharingBlame.delete(member);
    const end = (): void => {
      if (this.#call === call) this.#call = undefined;
      this.#callIfGathered();
    };
    callHandler(members, joined, call.abort.signal).then(
      (results) => {
        for (const member of members) this.#sharingBlame.delete(member);
        answer(joined, results);
        end();
      },
      (error) => {
        for (const { result } of joined) result.reject(error);
        end();
      },
    );
  }
}

async function callHandler(
  members: readonly StepHost[],
  joined: readonly Joined[],
  signal: AbortSignal,
): Promise<unknown> {
  const { definition, services } = members[0] as StepHost;
  return definition.batchHandler?.(
    joined.map(({ input }) => input),
    {
      ids: members.map(({ task }) => task.id),
      signal,
      context: services.context as never,
      log: withFields(services.handlerLogger, { task: definition.name, size: members.length }) as RunLog,
    },
  );
}

function answer(joined: readonly Joined[], results: unknown): void {
  const fits = results === undefined || (Array.isArray(results) && results.length === joined.length);
  const misfit = fits ? undefined : wrongResults(results, joined.length);
  for (const [index, { result }] of joined.entries()) {
    const own = misfit ?? (results as unknown[] | undefined)?.[index];
    if (own instanceof Error || types.isNativeError(own)) result.reject(own);
    else result.resolve(own);
  }
}

function wrongResults(results: unknown, inputs: number): WatchbillError {
  const returned = Array.isArray(results) ? `${results.length} results` : "something other than an array";
  return new WatchbillError("INVALID_OUTPUT", {
    message: `The handler of a batch of ${inputs} returned ${returned}.`,
    remedy: "Return nothing, or an array with one result for each input.",
  });
}
