/** Whether `await` would wait for the value. It lets a caller stay synchronous when a user's function is. */
export const isThenable = (value: unknown): value is PromiseLike<unknown> =>
  typeof (value as Partial<PromiseLike<unknown>> | null | undefined)?.then === "function";
