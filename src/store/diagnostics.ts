// The store internals that `watchbill doctor` and a starting node may import.

export { loadDriver as loadSqliteDriver } from "./drivers/sqlite/driver.js";
export { findLockHolder } from "./drivers/sqlite/file.js";
export { LATEST_FORMAT } from "./migrations/migrate.js";
