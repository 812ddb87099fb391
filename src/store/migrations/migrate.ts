import { WatchbillError } from "../../base/errors.js";
import { format1 } from "./format-1.js";
import { CHANGED_BY_FORMAT_2, format2 } from "./format-2/index.js";
import { lockMigration, lockTables } from "./locks.js";
import { NOW } from "../sql/fragments.js";
import { asOneTransaction, atomically, one } from "../sql/operation.js";
import { byDialect, type Dialect, literal, type Operation, q } from "../sql/query.js";

export interface Migration {
  /** Whether a node that knows only the format before may keep running on this one. */
  readonly additive: boolean;
  /** The existing tables that it changes, the busiest first. They are locked before it begins. */
  readonly changes?: readonly string[];
  statements(dialect: Dialect): string[];
}

export const MIGRATIONS: readonly Migration[] = [
  { additive: false, statements: format1 },
  { additive: false, changes: CHANGED_BY_FORMAT_2, statements: format2 },
];

export const LATEST_FORMAT = MIGRATIONS.length;

export interface SchemaTarget {
  readonly dialect: Dialect;
  readonly location: string;
}

/** How many migrations the store has had. Throws if one of them shuts this version of the library out. */
export function* readFormat({ location }: SchemaTarget, migrations = MIGRATIONS): Operation<number> {
  const exists = yield* byDialect({
    sqlite: q`select 1 from sqlite_master where name = 'watchbill_migrations'`,
    // Read under this statement's snapshot: `to_regclass` could answer from a cache that predates another migrator.
    postgres: q`select 1 from pg_tables where schemaname = 'watchbill' and tablename = 'migrations'`,
  });
  if (exists.length === 0) return 0;
  const { format, needed } = yield* one(q<{ format: number; needed: number }>`
    select coalesce(max(version), 0) as format, coalesce(max(version * (1 - additive)), 0) as needed
    from watchbill.migrations`);
  if (needed <= migrations.length) return Number(format);
  throw new WatchbillError("STORE_TOO_NEW", {
    message: `The store at ${location} has format ${format}, and this Watchbill knows formats up to ${migrations.length}.`,
    remedy: "Upgrade the watchbill package. The store was not changed.",
    details: { format },
  });
}

export interface MigrationProgress {
  readonly format: number;
  readonly step: number;
  readonly steps: number;
}

export interface MigrateOptions {
  readonly migrations?: readonly Migration[];
  /** Called before each statement that changes an existing store. */
  readonly onProgress?: ((progress: MigrationProgress) => void) | undefined;
}

/**
 * Brings the store up to date. It is one transaction, so a migration which is interrupted changes nothing. Of many
 * processes that try at once, one does it and the rest find it done.
 */
export function migrate(target: SchemaTarget, options: MigrateOptions = {}): Operation<void> {
  return asOneTransaction(applyMigrations(target, options));
}

function* applyMigrations(
  target: SchemaTarget,
  { migrations = MIGRATIONS, onProgress }: MigrateOptions,
): Operation<void> {
  const isPostgres = target.dialect === "postgres";
  if (isPostgres) {
    // PostgreSQL 17 added this timeout, which a role or a database may set.
    yield* q`select set_config(name, '0', true) from pg_settings where name = 'transaction_timeout'`;
    yield* lockMigration(target.location);
    // A statement that queued behind a long transaction would hold up every worker that queued behind it.
    yield* q`select set_config('lock_timeout', '3s', true)`;
  }
  const format = yield* readFormat(target, migrations);
  if (format === 0) {
    // `if not exists` would ask for the right to create it even when an administrator has done so.
    const schema = yield* byDialect({ postgres: q`select 1 from pg_namespace where nspname = 'watchbill'` });
    if (schema.length === 0) yield* byDialect({ postgres: q`create schema watchbill` });
    yield* q`create table watchbill.migrations (version integer primary key, additive integer not null, at bigint not null)`;
  }
  for (const [index, migration] of migrations.entries()) {
    if (index < format) continue;
    const statements = migration.statements(target.dialect).map(literal);
    if (format === 0) yield* atomically(statements);
    else {
      if (isPostgres && migration.changes) yield* lockTables(migration.changes);
      for (const [step, statement] of statements.entries()) {
        onProgress?.({ format: index + 1, step: step + 1, steps: statements.length });
        yield* statement;
      }
    }
    yield* q`insert into watchbill.migrations (version, additive, at) values (${index + 1}, ${migration.additive}, ${NOW})`;
  }
}

export function needsMigration(location: string, format: number): WatchbillError {
  return new WatchbillError("STORE_MISSING", {
    message:
      format === 0
        ? `There is no Watchbill store at ${location}.`
        : `The store at ${location} has format ${format}, and this Watchbill needs ${MIGRATIONS.length}.`,
    remedy: "Check the address, or run `watchbill migrate` on it.",
    details: { format },
  });
}
