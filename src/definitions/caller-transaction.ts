import type { AdaptedTransaction } from "../store/database.js";
import type { DriverConnection } from "../store/driver-connection.js";

/**
 * Your own open transaction: a `pg` client, a SQLite database, or what `fromPrisma`, `fromDrizzle`, `fromKysely` or
 * `fromQuery` of "watchbill/orm" returns.
 */
export type CallerTransaction = DriverConnection | AdaptedTransaction;
