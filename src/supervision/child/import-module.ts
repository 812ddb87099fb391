// Imports a child's module, whether it is an ES module or CommonJS.
import { readProperty } from "../../base/read-property.js";
import { InlineModule } from "./inline-module.js";

const HOOK = "watchbill.onEvaluation";

/**
 * Imports `url`, and calls `onEvaluation` just before its code runs. Node parses and links a whole graph of modules
 * before it runs the first, so the call comes from a module that is imported ahead of `url` in the same graph.
 */
export async function importModule(url: string, onEvaluation: () => void): Promise<unknown> {
  Reflect.set(globalThis, Symbol.for(HOOK), onEvaluation);
  const hook = new InlineModule(`globalThis[Symbol.for("${HOOK}")]()`);
  const graph = new InlineModule(`import ${JSON.stringify(hook)}; export * as exported from ${JSON.stringify(url)};`);
  return ((await import(graph.href)) as { exported: unknown }).exported;
}

/** Compilers turn `export default` into `exports.default`, and Node makes all of `exports` the default export. */
export function defaultExportOf(exported: unknown): unknown {
  const outer = readProperty(exported, "default");
  return typeof outer === "function" ? outer : readProperty(outer, "default");
}
