// Reads the framework guides, each of which gives every file of a folder under examples/.
import { readFileSync } from "node:fs";

export const FRAMEWORKS = ["nestjs", "nextjs"];

/** A guide's files by path, each named in bold before its code block, and its shell blocks in order. */
export function readGuide(framework) {
  const text = readFileSync(new URL(`../docs/${framework}.md`, import.meta.url), "utf8");
  const files = [...text.matchAll(/^\*\*`(.+?)`\*\*[^]*?^```\w+\n([^]*?)^```/gm)].map(([, path, code]) => [path, code]);
  const commands = [...text.matchAll(/^```sh\n([^]*?)^```/gm)].map(([, code]) => code.trim());
  return { files: Object.fromEntries(files), commands };
}
