import { statSync } from "node:fs";
import { resolve } from "node:path";
import { InvalidArgumentError, Option } from "commander";
import { readVariables } from "../input/variables.js";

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
        const { syscall, code, message } = error as NodeJS.ErrnoException;
        throw new InvalidArgumentError(syscall ? `It cannot be read (${code}).` : message);
      }
      return files;
    },
  );

/** Later files override earlier ones. Called again, it replaces what it has set before. */
export function loadEnvFiles(files: readonly string[]): void {
  const values: Record<string, string> = Object.assign({}, ...files.map(readVariables));
  const automatic = variablesLoadedByBun();
  for (const name of fromFiles) delete process.env[name];
  fromFiles.clear();
  for (const [name, value] of Object.entries(values)) {
    const present = process.env[name] ?? value;
    // Some versions of Node take the flag for their own even after the script's name, and have set the variable already.
    if (present !== value && !automatic.some((variables) => variables[name] === present)) continue;
    process.env[name] = value;
    fromFiles.add(name);
  }
}

/** Bun loads these files unasked. Their variables look like the shell's, but must not win over a file that was named. */
function variablesLoadedByBun(): Record<string, string>[] {
  if (!process.versions.bun) return [];
  return ["", ".development", ".production", ".test"]
    .flatMap((mode) => [`.env${mode}`, `.env${mode}.local`])
    .filter((file) => statSync(file, { throwIfNoEntry: false })?.isFile())
    .map(readVariables);
}
