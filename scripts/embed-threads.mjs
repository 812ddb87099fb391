// Runs after the compiler. Bundles the code of each worker thread, and writes it into dist/ as a string in a module.
// Bundlers and file tracers follow imports but not a thread's entry file, so only a string reaches every deployment.
import { mkdirSync, readdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";

const root = fileURLToPath(new URL("..", import.meta.url));

const THREADS = [
  { name: "watchbill-thread", entry: "supervision/child/thread-main.js", format: "esm" },
  {
    name: "watchbill-heartbeat-thread",
    entry: "liveness/heartbeat-thread/entry.js",
    // The body of a function, whose parameters are given in src/liveness/heartbeat-thread/launch.ts.
    format: "cjs",
    define: { "import.meta.url": "importMetaUrl" },
    supported: { "dynamic-import": false },
    // Native addons cannot be embedded, and the thread logs through the main thread.
    external: ["better-sqlite3", "pg-native", "bun:*", "pino"],
  },
];

/** The licences of the packages that a bundle holds. */
function licencesOf({ outputs }) {
  const files = Object.values(outputs).flatMap(({ inputs }) => Object.keys(inputs));
  const folders = new Set(files.flatMap((file) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(file)?.[0] ?? []));
  const licences = [...folders].sort().map((folder) => {
    const read = (file) => readFileSync(join(root, folder, file), "utf8");
    const { name, version, license } = JSON.parse(read("package.json"));
    const file = readdirSync(join(root, folder)).find((each) => /^licen[cs]e/i.test(each));
    // Some packages have their licence only as the last section of their README.
    const text = file ? read(file) : read("README.md").split(/^#+ licen[cs]e.*$/im)[1];
    return `${name} ${version} (${license})\n\n${text?.trim() ?? ""}\n`;
  });
  return licences.join("\n");
}

function writeAtomically(path, text) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(`${path}.${process.pid}`, text);
  renameSync(`${path}.${process.pid}`, path);
}

// In order, because the heartbeat thread has a supervisor, which imports the first one's output.
for (const { name, entry, ...options } of THREADS) {
  const { outputFiles, metafile } = await build({
    absWorkingDir: root,
    entryPoints: [`dist/${entry}`],
    bundle: true,
    platform: "node",
    target: "node20",
    write: false,
    metafile: true,
    logLevel: "warning",
    // Names are kept and lines are short, so that a stack trace can be read.
    minifyWhitespace: true,
    minifySyntax: true,
    lineLimit: 200,
    footer: { js: `//# sourceURL=${name}.js` },
    ...options,
  });
  const target = join(root, "dist", entry.replace(/\.js$/, "-source"));
  writeAtomically(`${target}.js`, `export const SOURCE = ${JSON.stringify(outputFiles[0].text)};\n`);
  const licences = licencesOf(metafile);
  if (licences) writeAtomically(`${target}.licenses.txt`, licences);
}
