import { Fragment, placeholder, type Query, q } from "./query.js";

// How many rows reach the database as the values of one statement. The text does not depend on the rows, so it stays prepared.

type ColumnType = "int" | "text";
export type ColumnTypes<Item> = { readonly [Name in keyof Item]?: ColumnType };

const POSTGRES_TYPES = { int: "bigint", text: "text" } as const;

interface Column {
  readonly name: string;
  readonly type: ColumnType;
  /** Each row's value. It is left out if all rows have the same one, as most columns do, and `shared` is then sent once. */
  readonly each?: readonly unknown[];
  readonly shared?: unknown;
}

/** A batch as a table, with the given properties as its columns, in snake_case. */
export function table<Item>(items: readonly Item[], types: ColumnTypes<Item>): Query {
  return q`${new Fragment((dialect, values) => {
    const columns = (Object.keys(types) as (keyof Item & string)[]).map((property, index): Column => {
      const [name, type, first] = [snakeCase(property), types[property] as ColumnType, items[0]?.[property]];
      // The first column gives the number of rows.
      const isShared = index > 0 && items.every((item) => item[property] === first);
      return isShared ? { name, type, shared: first } : { name, type, each: items.map((item) => item[property]) };
    });
    if (dialect === "sqlite") return sqliteTable(columns, values);
    // A lone item is the common case when latency counts, and arrays cost more to unpack than it does to write.
    return items.length === 1 ? postgresRow(columns, values) : postgresTable(columns, values);
  })}`;
}

function sqliteTable(columns: readonly Column[], values: unknown[]): string {
  // A caller's driver may bind an integer as text or as a float, as Prisma's does.
  const bind = (type: ColumnType, value: unknown): string => {
    const bound = placeholder("sqlite", value, values);
    return type === "int" ? `cast(${bound} as integer)` : bound;
  };
  const varying = columns.flatMap(({ each }) => (each ? [each] : []));
  const selected = columns.map(
    ({ name, type, each, shared }) =>
      `coalesce(${bind(type, shared)}, value ->> ${bind("int", each && varying.indexOf(each))}) as ${name}`,
  );
  const rows = varying[0]?.map((_, row) => varying.map((each) => each[row]));
  return `(select ${selected.join(", ")} from json_each(${bind("text", JSON.stringify(rows))}))`;
}

function postgresRow(columns: readonly Column[], values: unknown[]): string {
  const selected = columns.map(
    ({ name, type, each, shared }) => `${postgresValue(type, each ? each[0] : shared, values)} as ${name}`,
  );
  return `(select ${selected.join(", ")})`;
}

/** `unnest` pads a shorter array with nulls. */
function postgresTable(columns: readonly Column[], values: unknown[]): string {
  const selected = columns.map(
    ({ name, type, shared }) => `coalesce(${postgresValue(type, shared, values)}, ${name}) as ${name}`,
  );
  const arrays = columns.map(({ type, each = [] }) => postgresArray(type, each, values));
  const names = columns.map(({ name }) => name);
  return `(select ${selected.join(", ")} from unnest(${arrays.join(", ")}) as batch(${names.join(", ")}))`;
}

function postgresValue(type: ColumnType, value: unknown, values: unknown[]): string {
  const bound = placeholder("postgres", typeof value === "boolean" ? Number(value) : value, values);
  return `${bound}::${POSTGRES_TYPES[type]}`;
}

export function postgresArray(type: ColumnType, items: readonly unknown[], values: unknown[]): string {
  const toElement = type === "text" ? quoted : Number;
  const elements = items.map((item) => (item === null || item === undefined ? "null" : toElement(item as string)));
  return `${placeholder("postgres", `{${elements.join(",")}}`, values)}::${POSTGRES_TYPES[type]}[]`;
}

/** `pg` would write the array itself, but that was an eighth of all that a drain allocates. */
const quoted = (text: string): string => `"${/["\\]/.test(text) ? text.replace(/["\\]/g, "\\$&") : text}"`;

const snakeCases = new Map<string, string>();

function snakeCase(name: string): string {
  if (!snakeCases.has(name))
    snakeCases.set(
      name,
      name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`),
    );
  return snakeCases.get(name) as string;
}
