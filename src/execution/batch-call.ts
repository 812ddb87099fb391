import { types } from "node:util";
import { type Deferred, deferred } from "../base/deferred.js";
import { WatchbillError } from "../base/errors.js";
import { withFields } from "../base/logger.js";
import type { RunLog } from "../definitions/run.js";
import type { StepHost } from "./steps/step.js";

interface Joined {
  readonly input: unknown;
  readonly result: Deferred<unknown>;
}

/**
 * One call of a batch's handler. Each of its tasks has an attempt of its own, which checks its input, joins the call, and
 * waits for its own result. The handler is called once every attempt has joined or closed.
 */
export class BatchCall<Member extends StepHost = StepHost> {
  /** The attempts that have not closed, in the order of their tasks. */
  readonly #members = new Map<Member, Joined | undefined>();
  readonly #abort = new AbortController();
  #joined = 0;
  #state: "gathering" | "called" | "answered" = "gathering";
  #size = 0;

  get members(): Member[] {
    return [...this.#members.keys()];
  }

  get isOver(): boolean {
    return this.#members.size === 0;
  }

  /** Whether a failure now could be any of several tasks' fault. */
  get sharesBlame(): boolean {
    return this.#state === "called" && this.#size > 1;
  }

  add(member: Member): void {
    this.#members.set(member, undefined);
  }

  join(member: Member, input: unknown): Promise<unknown> {
    // Middleware that calls `next` again gets a call for its task alone.
    if (this.#state !== "gathering" || this.#members.get(member) || !this.#members.has(member)) {
      const alone = new BatchCall();
      alone.add(member);
      return alone.join(member, input);
    }
    const result = deferred<unknown>();
    this.#members.set(member, { input, result });
    this.#joined++;
    this.#callIfGathered();
    return result.promise;
  }

  /** `reason` is set if the attempt was aborted. */
  leave(member: Member, reason: Error | undefined): void {
    if (this.#members.get(member)) this.#joined--;
    this.#members.delete(member);
    if (this.isOver && reason) this.#abort.abort(reason);
    // Deferred, because whatever closed this attempt may be about to close the others.
    if (this.#state === "gathering") queueMicrotask(() => this.#callIfGathered());
  }

  #callIfGathered(): void {
    if (this.#state !== "gathering" || this.isOver || this.#joined < this.#members.size) return;
    this.#state = "called";
    this.#size = this.#members.size;
    const joined = [...this.#members.values()] as Joined[];
    this.#call(joined).then(
      (results) => this.#answer(joined, results),
      (error) => {
        for (const { result } of joined) result.reject(error);
      },
    );
  }

  async #call(joined: readonly Joined[]): Promise<unknown> {
    const { members } = this;
    const { definition, services } = members[0] as Member;
    return definition.batchHandler?.(
      joined.map(({ input }) => input),
      {
        ids: members.map(({ task }) => task.id),
        signal: this.#abort.signal,
        context: services.context as never,
        log: withFields(services.handlerLogger, { task: definition.name, size: members.length }) as RunLog,
      },
    );
  }

  #answer(joined: readonly Joined[], results: unknown): void {
    this.#state = "answered";
    const fits = results === undefined || (Array.isArray(results) && results.length === joined.length);
    const misfit = fits ? undefined : wrongResults(results, joined.length);
    for (const [index, { result }] of joined.entries()) {
      const own = misfit ?? (results as unknown[] | undefined)?.[index];
      if (own instanceof Error || types.isNativeError(own)) result.reject(own);
      else result.resolve(own);
    }
  }
}

function wrongResults(results: unknown, inputs: number): WatchbillError {
  const returned = Array.isArray(results) ? `${results.length} results` : "something other than an array";
  return new WatchbillError("INVALID_OUTPUT", {
    message: `The handler of a batch of ${inputs} returned ${returned}.`,
    remedy: "Return nothing, or an array with one result for each input.",
  });
}
