import { WatchbillError } from "../../base/errors.js";
import type { Dialect } from "../sql/query.js";

interface KnownObject {
  readonly name: string;
  /** Properties that together tell it from the others. */
  readonly has: readonly string[];
  readonly give: string;
}

const adapter = (call: string): string => `\`${call}\`, from "watchbill/orm"`;

/** What people pass as `tx` by mistake, and what to give in its place. */
const KNOWN_OBJECTS: readonly KnownObject[] = [
  { name: "a Prisma client", has: ["$queryRawUnsafe"], give: adapter("fromPrisma(tx)") },
  { name: "a Kysely instance", has: ["withoutPlugins"], give: adapter("fromKysely(trx)") },
  { name: "a Drizzle database", has: ["session", "dialect"], give: adapter("fromDrizzle(tx)") },
  {
    name: "a postgres.js instance",
    has: ["unsafe"],
    give: adapter("fromQuery((sql, values) => tx.unsafe(sql, values))"),
  },
  { name: "a Knex instance", has: ["raw", "client"], give: "`await trx.client.acquireConnection()`" },
  { name: "a TypeORM manager", has: ["getRepository"], give: "`await manager.queryRunner.connect()`" },
  { name: "a TypeORM query runner", has: ["manager", "isTransactionActive"], give: "`await queryRunner.connect()`" },
  { name: "the `tx` of `run.transaction`", has: ["sql", "enqueue", "client"], give: "`tx.client`" },
  { name: "a pool", has: ["totalCount"], give: "a pg client (not a pool) with a transaction open" },
  { name: "a promise", has: ["then"], give: "its result, with `await`" },
];

const isObject = (value: unknown): value is object => Object(value) === value;

export function recognise(tx: unknown): KnownObject | undefined {
  if (!isObject(tx)) return undefined;
  return KNOWN_OBJECTS.find(({ has }) => has.every((property) => Reflect.get(tx, property) !== undefined));
}

export function notATransaction(dialect: Dialect, tx: unknown): WatchbillError {
  const known = recognise(tx);
  const handle = dialect === "sqlite" ? "a better-sqlite3 database on the store's file" : "a pg client (not a pool)";
  return new WatchbillError("INVALID_OPTION", {
    message: `\`tx\` cannot be ${known?.name ?? kindOf(tx)}.`,
    remedy: `Give ${known?.give ?? `${handle} with a transaction open, or an ORM's through "watchbill/orm"`}.`,
    details: { option: "tx" },
  });
}

/** Never the value itself, because a driver's handle or a URL holds a password. */
function kindOf(value: unknown): string {
  if (value === null || value === undefined) return String(value);
  return typeof value === "object" ? `this ${value.constructor?.name ?? "object"}` : `a ${typeof value}`;
}
