import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, resolve, sep } from "node:path";
import { fileURLToPath } from "node:url";
import { transform } from "esbuild";
import { createFilesMatcher, getTsconfig, parseTsconfig, type TsConfigResult } from "get-tsconfig";
import { register as registerCommonJs } from "tsx/cjs/api";
import { register as registerEsm } from "tsx/esm/api";
import { Failure } from "../errors.js";
import { findImports } from "./imports.js";

const THIS_PACKAGE = fileURLToPath(new URL("../..", import.meta.url));

/** Lets this process import TypeScript, by the tsconfig.json of `entries`. Throws where tsx would compile it wrongly. */
export async function registerTypeScript(entries: readonly string[]): Promise<void> {
  const chosen = process.env.TSX_TSCONFIG_PATH;
  const tsconfig = chosen ? readTsconfig(resolve(chosen)) : findSharedTsconfig(entries);
  if (tsconfig?.config.compilerOptions?.experimentalDecorators) await checkDecorators(entries, tsconfig);
  // The CommonJS hook takes its tsconfig only from the environment. Processes that tasks start must not inherit it.
  if (tsconfig) process.env.TSX_TSCONFIG_PATH = tsconfig.path;
  registerCommonJsHook();
  registerEsm({ tsconfig: tsconfig?.path ?? false });
  if (!chosen) delete process.env.TSX_TSCONFIG_PATH;
}

/**
 * tsx would rewrite every ES module that CommonJS requires, which makes a second copy of it and breaks its own imports
 * of ESM-only packages. Node can require ES modules itself, so installed packages, and this one, are left to Node.
 */
function registerCommonJsHook(): void {
  const loaders = createRequire(import.meta.url).extensions;
  const loadWithNode = loaders[".js"];
  registerCommonJs();
  for (const extension of [".js", ".mjs"]) {
    const loadWithTsx = loaders[extension] ?? loaders[".js"];
    loaders[extension] = (module, file) => {
      const isInstalled = file.includes(`${sep}node_modules${sep}`) || file.startsWith(THIS_PACKAGE);
      return (isInstalled ? loadWithNode : loadWithTsx)(module, file);
    };
  }
}

const readTsconfig = (path: string): TsConfigResult => ({ path, config: parseTsconfig(path) });

/** The loader takes one tsconfig.json for the whole process, and would compile another project's files by the wrong one. */
function findSharedTsconfig(entries: readonly string[]): TsConfigResult | undefined {
  const [first, ...others] = entries.flatMap((entry) => findTsconfig(entry) ?? []);
  const other = others.find(({ path }) => path !== first?.path);
  if (!other) return first;
  throw new Failure(
    `Some belong to ${first?.path} and some to ${other.path}. Run each project by itself, or choose one with TSX_TSCONFIG_PATH.`,
  );
}

/** The nearest tsconfig.json, or the project among its references that includes the file. */
function findTsconfig(file: string): TsConfigResult | undefined {
  const nearest = getTsconfig(dirname(file)) ?? undefined;
  if (!nearest || createFilesMatcher(nearest)(file)) return nearest;
  const referenced = (nearest.config.references ?? []).map(({ path }) =>
    readTsconfig(resolve(dirname(nearest.path), path, path.endsWith(".json") ? "" : "tsconfig.json")),
  );
  return referenced.find((project) => createFilesMatcher(project)(file)) ?? nearest;
}

/**
 * tsx emits no decorator metadata, and compiles the decorators of a file outside `include` as standard ones. Neither
 * is an error to it: dependency injection or validation would just go wrong later.
 */
async function checkDecorators(entries: readonly string[], tsconfig: TsConfigResult): Promise<void> {
  const needsMetadata = tsconfig.config.compilerOptions?.emitDecoratorMetadata;
  const isIncluded = createFilesMatcher(tsconfig);
  const sources = (await findImports(entries, tsconfig.path)).filter((file) => /\.([cm]?ts|tsx)$/.test(file));
  for (const file of sources) {
    if ((!needsMetadata && isIncluded(file)) || !(await hasDecorators(file))) continue;
    throw new Failure(
      needsMetadata
        ? `${file} has decorators, and ${tsconfig.path} sets emitDecoratorMetadata, which the loader cannot follow. ` +
            "Compile with `tsc` and run the JavaScript, as in `watchbill run dist/tasks.js`."
        : `${file} has decorators, but is outside ${tsconfig.path}, so experimentalDecorators would not apply to it. ` +
            "Add it to `include` there.",
    );
  }
}

async function hasDecorators(file: string): Promise<boolean> {
  const { code } = await transform(readFileSync(file), {
    sourcefile: file,
    loader: file.endsWith("x") ? "tsx" : "ts",
    tsconfigRaw: { compilerOptions: { experimentalDecorators: true } },
  });
  // The helper through which esbuild applies every experimental decorator.
  return code.includes("__decorateClass(");
}
