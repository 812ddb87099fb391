import type { Handle, Observer } from "./binding.js";

type Method = (this: unknown, ...args: unknown[]) => unknown;

const patched = new WeakSet<object>();

/** Returns true only the first time that it is given a prototype. */
export function isFirstPatch(prototype: object): boolean {
  return !patched.has(prototype) && !!patched.add(prototype);
}

/** Calls `after` each time that the method has returned. */
export function afterCall<Self>(
  prototype: object,
  name: string,
  after: (self: Self, firstArgument: unknown, result: unknown) => void,
): void {
  const methods = prototype as Record<string, Method>;
  const original = methods[name] as Method;
  methods[name] = function (...args) {
    const result = original.apply(this, args);
    after(this as Self, args[0], result);
    return result;
  };
}

/** A script may commit and then fail, so the observer hears of it whatever its outcome. */
export function observeScripts(prototype: object, name: string, observer: Observer): void {
  const methods = prototype as Record<string, Method>;
  const original = methods[name] as Method;
  methods[name] = function (...args) {
    try {
      return original.apply(this, args);
    } finally {
      observer.afterScript(this as Handle, String(args[0]));
    }
  };
}
