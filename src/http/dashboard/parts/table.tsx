import type { ComponentChildren as Children } from "preact";
import { None } from "./basics.js";

export interface Column<Row> {
  /** Empty for a column of buttons. */
  readonly title: string;
  /** `number` aligns to the right, and `wide` takes the spare room. */
  readonly class?: string;
  cell(row: Row): Children;
}

interface TableProps<Row> {
  readonly rows: readonly Row[];
  readonly columns: readonly Column<Row>[];
  readonly keyOf: (row: Row) => string | number;
  readonly empty: Children;
}

/** With more columns than this, a table needs more room before it shows its rows side by side. */
const FEW_COLUMNS = 5;

/** Where there is too little room, each row becomes a block with the columns' titles in it, so that no fact is lost. */
export function Table<Row>({ rows, columns, keyOf, empty }: TableProps<Row>) {
  if (rows.length === 0) return <>{empty}</>;
  return (
    <div class={`scroll ${columns.length > FEW_COLUMNS ? "many" : "few"}`}>
      <table>
        <thead>
          <tr>
            {columns.map((column) => (
              <th scope="col" class={column.class}>
                {column.title || <span class="unseen">Actions</span>}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row) => (
            <tr key={keyOf(row)}>
              {columns.map((column) => {
                const content = column.cell(row);
                return (
                  <td class={`${column.class ?? ""} ${content === undefined ? "blank" : ""}`} data-title={column.title}>
                    {content ?? <None />}
                  </td>
                );
              })}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}
