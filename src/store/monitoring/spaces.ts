import { MAX_SPACES, type SpaceSize, type SpaceSizes } from "../contract.js";
import { table } from "../sql/batch.js";
import { atomically } from "../sql/operation.js";
import { type Operation, q } from "../sql/query.js";
import { distinct } from "./statistics.js";
import { countTupleWaits, spaceOfWaits } from "./waiters.js";

/** How many rows each kind of count may read. The spaces share the budget for tuples equally. */
const CAPS = { tuples: 150_000, loans: 10_000, waiters: 5000 } as const;

/** The size of up to `MAX_SPACES` spaces that have a tuple or a waiter. */
export function* measureSpaces(): Operation<SpaceSizes> {
  const [found, loans, waits] = yield* atomically([
    distinct("space", q`from watchbill.tuples where true`, MAX_SPACES + 1),
    q<{ space: string; loans: number }>`
      select space, count(*) as loans
      from (select space from watchbill.tuples where loan is not null limit ${CAPS.loans}) lent group by space`,
    countTupleWaits(CAPS.waiters),
  ]);
  const waiters = waits.flatMap(({ start, waiters }) => (start ? { space: spaceOfWaits(start), waiters } : []));
  const all = [...new Set([...found.map(({ value }) => value), ...waiters.map(({ space }) => space)])];
  const names = all.slice(0, MAX_SPACES).sort();
  const cap = Math.floor(CAPS.tuples / Math.max(1, names.length));
  const sizes = yield* q<{ name: string; tuples: number }>`
    select r.name, (select count(*) from (select 1 from watchbill.tuples where space = r.name limit ${cap}) found) as tuples
    from ${table(
      names.map((name) => ({ name })),
      { name: "text" },
    )} r`;
  const sum = <Field extends string>(rows: readonly Record<Field, number>[], field: Field): number =>
    rows.reduce((total, row) => total + row[field], 0);
  const spaces = sizes.map(({ name, tuples }): SpaceSize => {
    const isHere = ({ space }: { space: string }): boolean => space === name;
    const isCapped = {
      tuples: tuples === cap,
      loans: sum(loans, "loans") === CAPS.loans,
      waiters: sum(waits, "waiters") === CAPS.waiters,
    };
    return {
      name,
      tuples,
      loans: sum(loans.filter(isHere), "loans"),
      waiters: sum(waiters.filter(isHere), "waiters"),
      capped: (["tuples", "loans", "waiters"] as const).filter((count) => isCapped[count]),
    };
  });
  return { spaces, hasMore: all.length > MAX_SPACES };
}
