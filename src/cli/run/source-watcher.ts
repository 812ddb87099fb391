import { statSync } from "node:fs";
import { dirname, join } from "node:path";
import { realClock, sleep } from "../../base/clock.js";
import { findTaskFiles } from "./find-files.js";
import { findImports } from "./imports.js";

const POLL_MS = 150;
/** These decide how the code in and below their folder loads. npm and pnpm write the last two when an install ends. */
const SETTINGS = [
  "package.json",
  "tsconfig.json",
  "tsconfig.base.json",
  "node_modules/.package-lock.json",
  "node_modules/.modules.yaml",
];

/**
 * Notices changes to the task files, to what they import, and to `others`. It polls, because file events do not cross
 * the shared folders of Docker and WSL, where much development happens.
 */
export class SourceWatcher {
  readonly #paths: readonly string[];
  readonly #others: readonly string[];
  #imports: string[] = [];
  #seen = new Map<string, string>();

  constructor(paths: readonly string[], others: readonly string[]) {
    this.#paths = paths;
    this.#others = others;
  }

  /** Call it before the code is loaded, so that no later change is missed. */
  async takeSnapshot(): Promise<void> {
    const before = this.#read();
    this.#imports = await this.#findImports();
    // A file that changed during the search may have imports that the search did not see.
    this.#seen = new Map([...this.#read(), ...before]);
    const followed = new Set(this.#files());
    for (const file of before.keys()) if (!followed.has(file)) this.#seen.delete(file);
  }

  /**
   * Resolves with a file that has changed since the snapshot, once changes have paused. If the code did not load, it may
   * import a file that is yet to be written, so with `isBroken` the imports are searched again and again.
   */
  async nextChange(signal: AbortSignal, isBroken = false): Promise<string> {
    let latest = this.#seen;
    let changed: string | undefined;
    for (;;) {
      await sleep(realClock, POLL_MS, signal);
      if (isBroken) this.#imports = await this.#findImports();
      const current = this.#read();
      const differs = (file: string): boolean => current.get(file) !== latest.get(file);
      const file = [...current.keys(), ...latest.keys()].find(differs);
      if (file === undefined && changed !== undefined) return changed;
      changed ??= file;
      latest = current;
    }
  }

  async #findImports(): Promise<string[]> {
    const entries = this.#taskFiles();
    const settings = [...new Set(entries.flatMap(foldersAbove))].flatMap((folder) =>
      SETTINGS.map((name) => join(folder, name)),
    );
    return [...settings, ...(await findImports(entries, process.env.TSX_TSCONFIG_PATH))];
  }

  #taskFiles(): string[] {
    try {
      return findTaskFiles(this.#paths);
    } catch {
      // A folder was removed while it was being read, as by a change of branch.
      return [];
    }
  }

  #files(): string[] {
    return [...this.#taskFiles(), ...this.#imports, ...this.#others];
  }

  #read(): Map<string, string> {
    return new Map(this.#files().map((file) => [file, versionOf(file)]));
  }
}

function versionOf(file: string): string {
  try {
    const { ino, size, mtimeMs } = statSync(file);
    return `${ino} ${size} ${mtimeMs}`;
  } catch {
    return "missing";
  }
}

function foldersAbove(path: string): string[] {
  const folder = dirname(path);
  return folder === path ? [] : [folder, ...foldersAbove(folder)];
}
