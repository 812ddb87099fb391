// The cron parser is loaded with the first schedule, so that programs without one do not pay for it. This file is
// CommonJS because `require` is the only lazy import that is both synchronous, as a write in a better-sqlite3
// transaction must be, and followed by bundlers.
export = (): typeof import("croner") => require("croner");
