import { WatchbillError } from "./errors.js";

/**
 * Rethrows an error from loading a dependency. In an ES module that esbuild has bundled, CommonJS dependencies such as
 * `pg` fail unless the bundle defines `require`, and esbuild's own message does not say how.
 */
export function explainMissingRequire(error: unknown): never {
  if (!(error instanceof Error && error.message.startsWith("Dynamic require of"))) throw error;
  throw new WatchbillError("BUNDLED", {
    message: "This bundle is an ES module with no `require`, which Watchbill's CommonJS dependencies need.",
    remedy:
      "Build it with `--format=cjs`, or add " +
      `\`--banner:js="import { createRequire } from 'node:module'; const require = createRequire(import.meta.url);"\`.`,
    cause: error,
  });
}
