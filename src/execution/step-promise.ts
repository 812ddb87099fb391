import { ignore } from "../base/ignore.js";
import { type CombinatorCallbacks, type Combinators, isBuiltInCallback } from "./combinators.js";

/** What waits for a step's promise, other than a bare `await`. */
type Subscriber =
  | { readonly kind: "combinator"; readonly callbacks: CombinatorCallbacks }
  | { readonly kind: "then"; readonly result: StepPromise }
  | { readonly kind: "run.race"; readonly result: StepPromise; hasWinner(): boolean };

/**
 * A step's promise, which knows whether the handler is waiting for it.
 *
 * `await` reads a promise's `constructor`, and does nothing else that can be seen. A combinator reads it too, and then
 * calls `then`. The getter answers `Promise`, so that a combinator passes its own callbacks instead of wrapping us.
 */
export class StepPromise<Value = unknown> extends Promise<Value> {
  /** Whether `sleep`, `sleepUntil`, `waitFor`, `receive` or `join` gave it. */
  isWait = false;
  readonly #resolve: (value: unknown) => void;
  readonly #reject: (reason: unknown) => void;
  readonly #combinators: Combinators;
  readonly #onSubscribe: () => void;
  /** The promise whose `then` made this one. */
  #parent: StepPromise | undefined;
  #awaits = 0;
  #wasJustRead = false;
  #subscribers: Subscriber[] | undefined;
  #everCombinedBy: CombinatorCallbacks[] | undefined;

  static {
    void Object.defineProperty(StepPromise.prototype, "constructor", {
      get(this: object) {
        if (#awaits in this) {
          this.#awaits++;
          this.#wasJustRead = true;
          this.#onSubscribe();
        }
        return Promise;
      },
    });
  }

  /** `onSubscribe` is called whenever code begins to wait for this promise, or for one that is chained to it. */
  constructor(combinators: Combinators, onSubscribe: () => void) {
    let resolve!: (value: Value) => void;
    let reject!: (reason: unknown) => void;
    super((...resolvers) => ([resolve, reject] = resolvers));
    this.#resolve = resolve as (value: unknown) => void;
    this.#reject = reject;
    this.#combinators = combinators;
    this.#onSubscribe = onSubscribe;
  }

  /** Makes it settle as `source` does. `beforeRejecting` runs before any subscriber sees the error. */
  follow(source: Promise<Value>, beforeRejecting: (error: unknown) => void = ignore): this {
    source.then(this.#resolve, (error) => {
      beforeRejecting(error);
      this.#reject(error);
    });
    return this;
  }

  /** Whether anything has ever waited for it. */
  get hasSubscribers(): boolean {
    return this.#awaits > 0 || this.#subscribers !== undefined;
  }

  /** Calling `then` counts as waiting, but calling `run.race` does not until its result is awaited. */
  get isAwaited(): boolean {
    return (
      this.#awaits > 0 ||
      this.#live.some(
        (each) =>
          each.kind === "combinator" || (each.kind === "then" ? !each.result.hasLostRace : each.result.isAwaited),
      )
    );
  }

  /** Whether all that ever waited for it were races, and those are over. */
  get hasLostRace(): boolean {
    if (!this.#subscribers || this.#awaits > 0) return false;
    return this.#live.every((each) => each.kind !== "combinator" && each.result.hasLostRace);
  }

  /** The combinators that still wait for it, directly or through `then` and `run.race`. */
  get combinedBy(): CombinatorCallbacks[] {
    return this.#live.flatMap((each) => (each.kind === "combinator" ? each.callbacks : each.result.combinedBy));
  }

  /** The combinators that it was ever given to, directly or through `then`. */
  get everCombinedBy(): readonly CombinatorCallbacks[] {
    return this.#everCombinedBy ?? [];
  }

  /** Identifies the `Promise.all` that waits for it, if nothing else does. Steps in the same one are not rivals. */
  get promiseAll(): object | undefined {
    const [only, another] = this.#live;
    if (!only || another || this.#awaits > 0 || only.kind === "run.race") return undefined;
    if (only.kind === "then") return only.result.promiseAll;
    return this.#combinators.isPromiseAll(only.callbacks) ? only.callbacks.onRejected : undefined;
  }

  /** Forgets the subscribers that can never wait again, because one deadline may be raced thousands of times. */
  get #live(): Subscriber[] {
    const isOver = (each: Subscriber): boolean =>
      each.kind === "combinator" ? this.#combinators.isOver(each.callbacks) : each.kind !== "then" && each.hasWinner();
    return this.#subscribers ? (this.#subscribers = this.#subscribers.filter((each) => !isOver(each))) : [];
  }

  // oxlint-disable-next-line unicorn/no-thenable
  override then<Fulfilled = Value, Rejected = never>(
    onFulfilled?: ((value: Value) => Fulfilled | PromiseLike<Fulfilled>) | null,
    onRejected?: ((reason: unknown) => Rejected | PromiseLike<Rejected>) | null,
  ): Promise<Fulfilled | Rejected> {
    if (this.#wasJustRead && isBuiltInCallback(onFulfilled) && isBuiltInCallback(onRejected)) {
      // It was the combinator that read `constructor`, and not an `await`.
      this.#awaits--;
      this.#addCombinator({ onFulfilled, onRejected });
      return this.observe(this.#markingCalled(onFulfilled), this.#markingCalled(onRejected));
    }
    const result = new StepPromise<Fulfilled | Rejected>(this.#combinators, this.#onSubscribe);
    void result.follow(this.observe(onFulfilled, onRejected));
    result.#parent = this;
    this.subscribe({ kind: "then", result });
    return result;
  }

  /** The native method would be taken for a combinator: it reads `constructor`, and passes built-in callbacks. */
  override finally(onFinally?: (() => void) | null): Promise<Value> {
    return this.then(
      (value) => Promise.resolve(value).finally(onFinally),
      (error) => Promise.reject(error).finally(onFinally),
    );
  }

  #addCombinator(callbacks: CombinatorCallbacks): void {
    this.#combinators.add(callbacks);
    this.#remember(callbacks);
    this.subscribe({ kind: "combinator", callbacks });
  }

  #remember(callbacks: CombinatorCallbacks): void {
    (this.#everCombinedBy ??= []).push(callbacks);
    if (this.#parent) this.#parent.#remember(callbacks);
  }

  #markingCalled<Argument, Result>(callback: (argument: Argument) => Result): (argument: Argument) => Result {
    return (argument) => {
      this.#combinators.markCalled(callback);
      return callback(argument);
    };
  }

  subscribe(subscriber: Subscriber): void {
    (this.#subscribers ??= []).push(subscriber);
    this.#onSubscribe();
  }

  /** Like `then`, but does not count as waiting. */
  observe<Fulfilled = Value, Rejected = never>(
    onFulfilled?: ((value: Value) => Fulfilled | PromiseLike<Fulfilled>) | null,
    onRejected?: ((reason: unknown) => Rejected | PromiseLike<Rejected>) | null,
  ): Promise<Fulfilled | Rejected> {
    const result = super.then(onFulfilled, onRejected);
    // The native method has read `constructor`.
    this.#awaits--;
    this.#wasJustRead = false;
    return result;
  }

  /** A step may fail while the handler awaits another. The journal reports the failure if nothing ever catches it. */
  markHandled(): void {
    void this.observe(undefined, ignore);
  }
}
