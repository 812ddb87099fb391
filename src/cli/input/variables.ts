import { readFileSync } from "node:fs";

/** `NAME=value`, where the value is in one of three kinds of quotes, or else ends at a comment or with its line. */
const ASSIGNMENT = /^[ \t]*(?:export[ \t]+)?([\w.-]+)[ \t]*=[ \t]*(?:"([^"]*)"|'([^']*)'|`([^`]*)`|([^#\n]*))/gm;

/**
 * Reads a file in the format of Node's `--env-file`. `util.parseEnv` would silently lose a variable that follows a byte
 * order mark, and on Node 20 also one that follows an indented comment or a line of spaces.
 */
export function readVariables(file: string): Record<string, string> {
  const bytes = readFileSync(file);
  // Windows PowerShell's `>` writes UTF-16. The decoder drops the byte order mark of either encoding.
  const text = new TextDecoder(bytes[0] === 0xff && bytes[1] === 0xfe ? "utf-16le" : "utf-8").decode(bytes);
  const assignments = [...text.replace(/\r\n?/g, "\n").matchAll(ASSIGNMENT)];
  return Object.fromEntries(
    assignments.map(([, name, double, single, backtick, bare]) => [
      name,
      double?.replaceAll("\\n", "\n") ?? single ?? backtick ?? bare?.trimEnd(),
    ]),
  );
}
