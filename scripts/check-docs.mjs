// Checks the documentation against the build: the manual's links lead somewhere, its TypeScript samples and every
// `@example` under src/ compile, and every public function has an example.
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import ts from "typescript";
import { FRAMEWORKS } from "./guides.mjs";

const pages = [
  "README.md",
  "CHANGELOG.md",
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

const lineAt = (text, offset) => text.slice(0, offset).split("\n").length;

/** The ```ts fences in Markdown text that begins at `firstLine` of the file `source`. */
const samplesIn = (source, text, firstLine = 1) =>
  [...text.matchAll(/^```ts\n([^]*?)^```/gm)].map(({ 1: code, index }) => ({
    source,
    line: firstLine + lineAt(text, index),
    code,
  }));

/** The samples in a source file's `@example` tags. A tag without a fence would go unchecked, so it is a problem. */
function examplesIn(source) {
  const text = readFileSync(source, "utf8");
  return [...text.matchAll(/(?<=(?:^ *\*|\/\*\*) +)@example\b[^]*?(?=^ *\* @|\*\/)/gm)].flatMap(({ 0: tag, index }) => {
    const line = lineAt(text, index);
    const found = samplesIn(source, tag.replace(/^ *\* ?/gm, ""), line);
    if (found.length === 0) problems.push(`${source}:${line}: put this @example in a \`\`\`ts fence`);
    return found;
  });
}

const sources = readdirSync("src", { recursive: true })
  .filter((name) => /\.tsx?$/.test(name))
  .map((name) => join("src", name));
// The samples are written inside the package, so that "watchbill" resolves to it.
const folder = resolve("dist/.samples");
mkdirSync(folder, { recursive: true });
// A framework's guide needs that framework, and is compiled by `npm run test:frameworks`.
const guides = FRAMEWORKS.map((name) => join("docs", `${name}.md`));
const samples = [
  ...pages.filter((page) => !guides.includes(page)).flatMap((page) => samplesIn(page, readFileSync(page, "utf8"))),
  ...sources.flatMap(examplesIn),
].map((sample, index) => ({ ...sample, file: join(folder, `${index}.mts`) }));
for (const { file, code } of samples) writeFileSync(file, code);

// A sample with `declare module` would change the types of every other file in its program, so it is compiled alone.
const augments = ({ code }) => code.includes("declare module");
const programs = [
  samples.filter((sample) => !augments(sample)).map(({ file }) => file),
  ...samples.filter(augments).map(({ file }) => [file]),
  readdirSync("test/types").map((name) => join("test/types", name)),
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

/** Points at the line of the page or comment that a sample came from, since the sample's own file is deleted. */
function describe(diagnostic) {
  const sample = diagnostic.file && samples.find(({ file }) => file === resolve(diagnostic.file.fileName));
  if (!sample) return ts.formatDiagnostic(diagnostic, host).trim();
  const line = sample.line + lineAt(sample.code, diagnostic.start) - 1;
  return `${sample.source}:${line}: ${ts.flattenDiagnosticMessageText(diagnostic.messageText, "\n")}`;
}

for (const files of programs)
  problems.push(...ts.getPreEmitDiagnostics(ts.createProgram(files, options)).map(describe));
rmSync(folder, { recursive: true });

// Look for the examples in the built declarations, because those are what a user's editor shows.
const entryPoints = Object.entries(JSON.parse(readFileSync("package.json", "utf8")).exports)
  .filter(([, target]) => target.endsWith(".js"))
  .map(([path, target]) => ({ name: `watchbill${path.slice(1)}`, file: target.replace(/\.js$/, ".d.ts") }));
const declarations = ts.createProgram(
  entryPoints.map(({ file }) => file),
  options,
);
const checker = declarations.getTypeChecker();
for (const { name, file } of entryPoints) {
  for (const exported of checker.getExportsOfModule(checker.getSymbolAtLocation(declarations.getSourceFile(file)))) {
    const symbol = exported.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(exported) : exported;
    const isFunction = checker.getTypeOfSymbol(symbol).getCallSignatures().length > 0;
    if (isFunction && !symbol.getJsDocTags(checker).some((tag) => tag.name === "example"))
      problems.push(`${name}: the doc comment of ${exported.name}() has no @example`);
  }
}

console.log(
  problems.join("\n") ||
    `${samples.length} samples and the type tests compile, every public function has an example, ` +
      `and the links of ${pages.length} pages hold.`,
);
process.exitCode = problems.length > 0 ? 1 : 0;
