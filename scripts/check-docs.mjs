// Compiles every TypeScript sample of the manual against the build, and follows every link within it.
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import ts from "typescript";

const pages = [
  "README.md",
  ...readdirSync("docs")
    .filter((name) => name.endsWith(".md"))
    .map((name) => join("docs", name)),
];
const problems = [];

const anchorsOf = (page) =>
  [...readFileSync(page, "utf8").matchAll(/^#+ (.*)$/gm)].map(([, title]) =>
    title
      .toLowerCase()
      .replace(/[^\w\- ]/g, "")
      .replaceAll(" ", "-"),
  );

for (const page of pages) {
  const prose = readFileSync(page, "utf8").replace(/```[^]*?```/g, "");
  for (const [, path, anchor] of prose.matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g)) {
    const target = path ? join(dirname(page), path) : page;
    if (!existsSync(target) || (anchor && !anchorsOf(target).includes(anchor)))
      problems.push(`${page}: broken link to ${path}#${anchor ?? ""}`);
  }
}

// Inside the package, so that "watchbill" resolves to it.
const folder = resolve("dist/.samples");
mkdirSync(folder, { recursive: true });
const samples = pages.flatMap((page) =>
  [...readFileSync(page, "utf8").matchAll(/^```ts\n([^]*?)^```/gm)].map(([, code], index) => {
    const file = join(folder, `${basename(page, ".md")}-${index + 1}.mts`);
    writeFileSync(file, code);
    return { file, augments: code.includes("declare module") };
  }),
);

// An augmentation would change the types of every other file in its program.
const programs = [
  samples.filter(({ augments }) => !augments).map(({ file }) => file),
  ...samples.filter(({ augments }) => augments).map(({ file }) => [file]),
  ["test/types/inference.ts"],
];
const options = {
  strict: true,
  noEmit: true,
  skipLibCheck: true,
  target: ts.ScriptTarget.ES2023,
  module: ts.ModuleKind.NodeNext,
  types: ["node"],
};
const host = ts.createCompilerHost(options);
for (const files of programs) {
  for (const diagnostic of ts.getPreEmitDiagnostics(ts.createProgram(files, options)))
    problems.push(ts.formatDiagnostic(diagnostic, host).trim());
}
rmSync(folder, { recursive: true });

console.log(
  problems.join("\n") ||
    `${samples.length} samples and the type tests compile, and the links of ${pages.length} pages hold.`,
);
process.exitCode = problems.length > 0 ? 1 : 0;
