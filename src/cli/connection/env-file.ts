import { readFileSync } from "node:fs";
import { resolve } from "node:path";
import { parseEnv } from "node:util";
import { InvalidArgumentError, Option } from "commander";

/** The variables that came from files, and may therefore change with them. */
const fromFiles = new Set<string>();

/** The files are loaded as the flag is parsed, so that other flags can take their defaults from them. */
export const envFileOption = (): Option =>
  new Option("--env-file <file>", "load variables from a file; those already set win (may be repeated)").argParser(
    (file, earlier: string[] | undefined) => {
      const files = [...(earlier ?? []), resolve(file)];
      try {
        loadEnvFiles(files);
      } catch (error) {
        throw new InvalidArgumentError(`It cannot be read (${(error as NodeJS.ErrnoException).code}).`);
      }
      return files;
    },
  );

/** Later files override earlier ones. Called again, it replaces what it has set before. */
export function loadEnvFiles(files: readonly string[]): void {
  const values: Record<string, string> = Object.assign(
    {},
    ...files.map((file) => parseEnv(readFileSync(file, "utf8"))),
  );
  for (const name of fromFiles) delete process.env[name];
  fromFiles.clear();
  for (const [name, value] of Object.entries(values)) {
    // Some versions of Node take the flag for their own even after the script's name, and have set the variable already.
    if ((process.env[name] ?? value) !== value) continue;
    process.env[name] = value;
    fromFiles.add(name);
  }
}
