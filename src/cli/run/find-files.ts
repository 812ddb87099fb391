import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";

const SOURCE = /\.([cm]?[jt]s|[jt]sx)$/;
const NOT_TASKS = /^\.|^(node_modules|__tests__|__mocks__)$|\.(d|test|spec)\.([cm]?[jt]s|[jt]sx)$/;

const stat = (path: string) => statSync(path, { throwIfNoEntry: false });

/** The files that `watchbill run` loads: each that is named, and the sources in each folder, at any depth. */
export function findTaskFiles(paths: readonly string[]): string[] {
  return [...new Set(paths.flatMap((path) => (stat(path)?.isDirectory() ? sourcesIn(path) : [path])))];
}

/** Links to folders are not followed, since they may form a loop. */
function sourcesIn(folder: string): string[] {
  return readdirSync(folder, { withFileTypes: true })
    .filter(({ name }) => !NOT_TASKS.test(name))
    .sort((a, b) => (a.name < b.name ? -1 : 1))
    .flatMap((entry) => {
      const path = join(folder, entry.name);
      if (entry.isDirectory()) return sourcesIn(path);
      return SOURCE.test(entry.name) && stat(path)?.isFile() ? [path] : [];
    });
}
