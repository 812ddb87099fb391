import { pathToFileURL } from "node:url";
import { inspect } from "node:util";
import type { StartOptions } from "../../node/options.js";
import { isTask, definitionOf } from "../../definitions/definition.js";
import { isSingleton, type Singleton } from "../../definitions/singleton.js";
import type { TaskRef } from "../../definitions/task-ref.js";
import { Failure } from "../errors.js";
import { usersStack } from "../output/stack.js";
import { findTaskFiles } from "./find-files.js";

export type TaskFile = StartOptions & { tasks: TaskRef[]; singletons: Singleton[] };

const TYPESCRIPT = /\.([cm]?ts|[jt]sx)$/;

/** The options for `start`, built from the exports of these files, and of those in these folders. */
export async function loadTaskFiles(paths: readonly string[]): Promise<TaskFile> {
  const files = findTaskFiles(paths);
  await prepareTypeScript(files.filter((file) => TYPESCRIPT.test(file)));
  const modules = new Map<string, Record<string, unknown>>();
  for (const file of files) modules.set(file, await importFile(file));
  const options = findOptions(modules);
  const exported = [...modules.values()].flatMap((module) => Object.values(module));
  const candidates = [...new Set([...exported, options.tasks, options.singletons].flatMap(unpack))];
  const defined = candidates.filter(isTask);
  // A task with no handler is only a name to enqueue by.
  const tasks = defined.filter((task) => definitionOf(task).handler ?? definitionOf(task).batchHandler);
  const singletons = candidates.filter(isSingleton);
  refuseSharedNames("tasks", tasks, modules);
  refuseSharedNames("singletons", singletons, modules);
  if (tasks.length + singletons.length > 0) return { ...options, tasks, singletons };
  const remedy = defined[0]
    ? `Its task "${definitionOf(defined[0]).name}" has no handler: export what \`.handle(fn)\` returns.`
    : 'Export a task or a singleton, as in: export const greet = task("greet", async (name) => …)';
  throw new Failure(`${paths.join(", ")} ${paths.length === 1 ? "exports" : "export"} nothing to run. ${remedy}`);
}

/** `start` refuses them too, but cannot say which files to look in. */
function refuseSharedNames(
  kind: string,
  all: readonly { readonly name: string }[],
  modules: ReadonlyMap<string, Record<string, unknown>>,
): void {
  const byName = new Map<string, unknown>();
  for (const each of all) {
    const rival = byName.get(each.name);
    byName.set(each.name, each);
    if (!rival) continue;
    const files = [...modules]
      .filter(([, module]) =>
        Object.values(module)
          .flatMap(unpack)
          .some((value) => value === each || value === rival),
      )
      .map(([path]) => path);
    const where = files.length > 0 ? `, in ${files.join(" and ")}` : "";
    throw new Failure(`Two ${kind} are named "${each.name}"${where}. Remove one, or rename it.`);
  }
}

/** Several files may export `options` only if it is the same object, as when an index file exports it again. */
function findOptions(modules: ReadonlyMap<string, Record<string, unknown>>): StartOptions {
  const [first, ...others] = [...modules].filter(([, { options }]) => options !== undefined && options !== null);
  if (!first) return {};
  const [path, { options }] = first;
  const rival = others.find(([, module]) => module.options !== options);
  if (rival) throw new Failure(`Both ${path} and ${rival[0]} export \`options\`. Keep one, or rename the other.`);
  if (typeof options === "object" && !Array.isArray(options)) return options as StartOptions;
  throw new Failure(`The export \`options\` of ${path} must be an object of options for \`start\`.`);
}

/** JavaScript runs on Node alone, so compiled code pays for no loader and needs no tsconfig.json. Bun has its own loader. */
async function prepareTypeScript(files: readonly string[]): Promise<void> {
  if (files.length === 0 || process.versions.bun) return;
  try {
    await (await import("./typescript.js")).registerTypeScript(files);
  } catch (error) {
    throw couldNotLoad(files.length === 1 ? String(files[0]) : "The task files", error);
  }
}

const couldNotLoad = (path: string, error: unknown): Failure =>
  new Failure(`${path} could not be loaded.\n${error instanceof Failure ? error.message : describe(error)}`);

/** Tasks may also be gathered in an array or an object, as by `export default { a, b }` or `export * as mail`. */
const unpack = (value: unknown): unknown[] => (isCollection(value) ? Object.values(value) : [value]);

function isCollection(value: unknown): value is object {
  if (typeof value !== "object" || value === null || isTask(value) || isSingleton(value)) return false;
  const prototype: unknown = Object.getPrototypeOf(value);
  return Array.isArray(value) || prototype === null || prototype === Object.prototype;
}

async function importFile(path: string): Promise<Record<string, unknown>> {
  try {
    const exported = await import(pathToFileURL(path).href);
    // What a CommonJS file exports arrives as its default. One that was compiled from ESM may have its own default.
    if (exported.default?.__esModule) return { ...exported.default };
    return { ...(isCollection(exported.default) ? exported.default : {}), ...exported };
  } catch (error) {
    throw couldNotLoad(path, error);
  }
}

const REMEDIES: [symptom: RegExp, remedy: string][] = [
  [/Cannot find (module|package) 'watchbill'/, "Run `npm install watchbill` in the file's project."],
  [
    /Top-level await is currently not supported|ERR_REQUIRE_ASYNC_MODULE|No "exports" main defined/,
    'Top-level await and ESM-only packages need an ES module: set "type": "module" in package.json, or end the file\'s name with .mts.',
  ],
  [/Unknown file extension "\.[cm]?tsx?"/, "Only a TypeScript task file can import TypeScript: end its name with .ts."],
];

function describe(error: unknown): string {
  const text = usersStack(error instanceof Error ? (error.stack ?? error.message) : inspect(error)).join("\n");
  const remedy = REMEDIES.find(([symptom]) => symptom.test(text))?.[1];
  return remedy ? `${text}\n${remedy}` : text;
}
