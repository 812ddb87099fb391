import { type Announced, CHANGED, workHints } from "../hints.js";
import { backlogOf, measureRoom } from "../limits/capacity.js";
import { isIn } from "../sql/fragments.js";
import { atomically } from "../sql/operation.js";
import { byDialect, type Operation, q } from "../sql/query.js";

// On PostgreSQL, `watchbill.enqueue` and `watchbill.send` cannot announce their work. A NOTIFY in the caller's commit would
// make all such commits go one by one, and nothing of ours runs after it. So each call leaves a row in `sql_hints`, which
// appears with the commit, and a node turns those rows into hints. On SQLite, nodes notice every commit by themselves.

const PIECE = 5000;

/** A number that rises with each call of the functions, before it commits. It is 0 if there has been none. */
export const SQL_CALLS = byDialect({
  sqlite: q`0`,
  postgres: q`coalesce(pg_sequence_last_value('watchbill.sql_hints_seq_seq'), 0)`,
});

/** Publishes one piece of the hints that calls have left. Gives true if more remain. */
export function* relaySqlHints(): Operation<Announced<boolean>> {
  const oldest = q`select seq from watchbill.sql_hints order by seq limit ${PIECE} for update skip locked`;
  const rows = yield* q<{ name: string | null; task: number | null }>`
    delete from watchbill.sql_hints where seq ${isIn(oldest)} returning name, task`;
  const ready = rows.flatMap(({ name, task }) => (name === null || task === null ? [] : { name, seq: task }));
  // The function cannot store a count of its name's backlog, and would count at every call once the last one is too old.
  const names = [...new Set(rows.flatMap(({ name }) => name ?? []))].sort();
  yield* atomically(names.flatMap((name) => measureRoom(backlogOf({ name }), 1)));
  return {
    result: rows.length === PIECE,
    hints: [...workHints(ready), ...(ready.length < rows.length ? [CHANGED] : [])],
  };
}
