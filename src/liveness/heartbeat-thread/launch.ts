import { pathToFileURL } from "node:url";
import { InlineModule } from "../../supervision/child/inline-module.js";
import type { ThreadChild } from "../../supervision/types.js";
import { SOURCE } from "./entry-source.js";
import type { HeartbeatThreadData } from "./entry.js";

/**
 * Compiles the thread's code, which arrives as data. In a `data:` URL of its own, that much code would be copied and
 * parsed several times over.
 */
const LOADER = `
  import { createRequire } from "node:module";
  import { compileFunction } from "node:vm";
  export default function load({ data: { source, url, data }, ...context }) {
    const module = {};
    compileFunction(source, ["module", "require", "importMetaUrl"])(module, createRequire(url), url);
    return module.exports.default({ ...context, data });
  }`;

/** The heartbeat thread as a supervisor's child. It reads no file of this package, so it also starts from a bundle. */
export function heartbeatThread(data: HeartbeatThreadData): Pick<ThreadChild, "thread" | "data"> {
  // The thread resolves SQLite's native driver from here. A CommonJS bundle has no `import.meta.url`.
  const url = import.meta.url ?? pathToFileURL(__filename).href;
  return { thread: new InlineModule(LOADER), data: { source: SOURCE, url, data } };
}
