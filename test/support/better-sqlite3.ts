import { createRequire } from "node:module";

/** False where its addon was not built for this Node. The store then uses node:sqlite, and so must the tests. */
export const hasBetterSqlite = (() => {
  try {
    const Sqlite = createRequire(import.meta.url)("better-sqlite3");
    new Sqlite(":memory:").close();
    return true;
  } catch {
    return false;
  }
})();
