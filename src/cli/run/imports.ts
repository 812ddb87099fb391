import { build } from "esbuild";
import { ignore } from "../../base/ignore.js";

/** The project's own files that `entries` import, at once or later, found without running any. It includes the entries. */
export async function findImports(entries: readonly string[], tsconfig?: string): Promise<string[]> {
  const files: string[] = [];
  await build({
    entryPoints: entries.map((entry, index) => ({ in: entry, out: String(index) })),
    outdir: "unwritten",
    tsconfig,
    bundle: true,
    packages: "external",
    platform: "node",
    format: "esm",
    write: false,
    logLevel: "silent",
    plugins: [
      {
        name: "list-files",
        setup: (bundler) => bundler.onLoad({ filter: /./, namespace: "file" }, ({ path }) => void files.push(path)),
      },
    ],
    // Code that cannot be bundled may still run, and if it cannot, importing it says why.
  }).catch(ignore);
  return files.sort();
}
