// `Promise.all`, `race`, `any` and `allSettled` are the combinators. Their own promises cannot be observed, but the
// callbacks that they pass to `then` show how the steps in them are related:
//
//                onFulfilled   onRejected
//   race         shared        shared
//   any          shared        one each
//   all          one each      shared
//   allSettled   one each      one each

/** The callbacks that one combinator passed to one promise. */
export interface CombinatorCallbacks {
  readonly onFulfilled: object;
  readonly onRejected: object;
}

/** A combinator's callbacks are anonymous built-in functions. A user's function never is, even when it is bound. */
export const isBuiltInCallback = (callback: unknown): callback is object =>
  typeof callback === "function" &&
  callback.name === "" &&
  /^function \(\) \{ \[native code\] \}$/.test(Function.prototype.toString.call(callback));

/** What is known about the combinators in one run of one handler. */
export class Combinators {
  // Both are made when first needed, because weak collections are slow to collect and most handlers have no combinator.
  #called: WeakSet<object> | undefined;
  /** By `onRejected`: the first `onFulfilled` that came with it, or `"all"` once a different one has. */
  #byRejection: WeakMap<object, object | "all"> | undefined;

  add({ onFulfilled, onRejected }: CombinatorCallbacks): void {
    this.#byRejection ??= new WeakMap();
    const first = this.#byRejection.get(onRejected) ?? onFulfilled;
    this.#byRejection.set(onRejected, first === onFulfilled ? first : "all");
  }

  markCalled(callback: object): void {
    (this.#called ??= new WeakSet()).add(callback);
  }

  /** Once a shared callback has been called, the combinator has no use for the other promises that share it. */
  isOver({ onFulfilled, onRejected }: CombinatorCallbacks): boolean {
    return this.#called !== undefined && (this.#called.has(onFulfilled) || this.#called.has(onRejected));
  }

  /** True for a `Promise.all` over two or more steps. With only one, it looks like any other combinator. */
  isPromiseAll({ onRejected }: CombinatorCallbacks): boolean {
    return this.#byRejection?.get(onRejected) === "all";
  }
}
