import type { Dialect } from "../../sql/query.js";

/** How one dialect spells what a migration's statements need. */
export class Ddl {
  readonly isPostgres: boolean;
  readonly serial: string;
  /** Byte order is the cheapest to compare, and no change of locale can corrupt an index built on it. */
  readonly label: string;

  constructor(dialect: Dialect) {
    this.isPostgres = dialect === "postgres";
    this.serial = this.isPostgres
      ? "bigint generated always as identity primary key"
      : "integer primary key autoincrement";
    this.label = this.isPostgres ? 'text collate "C"' : "text";
  }

  index(name: string, on: string): string {
    return `create index ${this.isPostgres ? "" : "watchbill."}${name} on watchbill.${on}`;
  }

  renameTable(from: string, to: string): string[] {
    return this.isPostgres
      ? [`alter table watchbill.${from} rename to ${to}`, `alter index watchbill.${from}_pkey rename to ${to}_pkey`]
      : [`alter table watchbill.${from} rename to watchbill.${to}`];
  }
}
