// Runs after the compiler. Replaces dist/store/store.js by one module that holds all of the store's operations. Node takes
// about 0.4 ms to load a module, however small, and these hundred were a third of the time of `import "watchbill"`.
// They keep no state of their own, so it does no harm that a few are also loaded singly.
import { renameSync, writeFileSync } from "node:fs";
import { join, relative, sep } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";

const source = fileURLToPath(new URL("../src/store", import.meta.url));
const target = fileURLToPath(new URL("../dist/store/store.js", import.meta.url));

const OPERATIONS =
  /^(admin|commit|leases|limits|messages|monitoring|queue|retention|schedules|space|sql-api|streams|tags|waits)\//;

const leaveOthersOut = {
  name: "leave-others-out",
  setup({ onResolve }) {
    onResolve({ filter: /^\./ }, ({ path, resolveDir }) => {
      const fromStore = relative(source, join(resolveDir, path)).replaceAll(sep, "/");
      if (OPERATIONS.test(fromStore)) return undefined;
      return { path: fromStore.startsWith("..") ? fromStore : `./${fromStore}`, external: true };
    });
  },
};

const { outputFiles } = await build({
  absWorkingDir: source,
  entryPoints: [join(source, "store.ts")],
  bundle: true,
  format: "esm",
  platform: "node",
  packages: "external",
  plugins: [leaveOthersOut],
  write: false,
});
writeFileSync(`${target}.${process.pid}`, outputFiles[0].text);
renameSync(`${target}.${process.pid}`, target);
