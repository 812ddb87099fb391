import { matches, type TupleKeys } from "../contract.js";
import { fromStoredKeys } from "../space/tuple-index.js";
import { table } from "../sql/batch.js";
import { isKey, joinFirstRows } from "../sql/fragments.js";
import { q, type Query } from "../sql/query.js";

/** How many waits one pass reads, beyond one for each tuple. A broadcast to more takes several passes. */
const WAITS_AT_ONCE = 2000;

export interface AppearedTuple {
  readonly tuple: number | null;
  /** Null if the tuple is no longer available. */
  readonly keys: string | null;
  /** The `seq` of the last wait that was looked at among those that only read, or null if none remain. */
  readonly readersAfter: number | null;
  /** The same among the waits that take. */
  readonly takersAfter: number | null;
}

export interface WaitRow {
  readonly seq: number;
  readonly task: number;
  readonly fence: number;
  readonly pattern: string;
  readonly rejected: string | null;
}

export interface Waiter extends Pick<WaitRow, "seq" | "task" | "fence"> {
  readonly pattern: TupleKeys;
  /** The tuples that do not fit the wait's schema. */
  readonly rejected: readonly number[];
}

/** The columns of a `WaitRow`, from the waits `w`. */
export const WAIT_COLUMNS = q`
  w.seq, w.task, w.pattern, w.rejected, (select t.fence from watchbill.tasks t where t.seq = w.task) as fence`;

export function toWaiter(row: WaitRow): Waiter {
  return { ...row, pattern: fromStoredKeys(row.pattern), rejected: JSON.parse(row.rejected ?? "[]") };
}

interface List {
  readonly index: number;
  readonly anchor: string;
  readonly takes: boolean;
  readonly afterSeq: number;
  /** How many tuples of the batch need the list. */
  tuples: number;
  readonly waiters: Waiter[];
}

type ListedRow = WaitRow & { readonly place: number };

/** The oldest waits under each key of a batch of tuples. Tuples that share a key share its list. */
export class WaiterLists {
  readonly #lists = new Map<string, List>();
  /** SQLite cannot vary a subquery's limit by row, so every list has the limit that the most wanted one needs. */
  readonly #limit: number;

  constructor(tuples: readonly AppearedTuple[]) {
    let mostWanted = 0;
    for (const tuple of tuples) {
      for (const list of [...this.#listsOf(tuple, false), ...this.#listsOf(tuple, true)])
        mostWanted = Math.max(mostWanted, ++list.tuples);
    }
    // Most tuples wake one task, so a first pass reads little. A later one is part of a broadcast or of a long search.
    const isLaterPass = tuples.some(({ readersAfter, takersAfter }) => readersAfter || takersAfter);
    this.#limit =
      mostWanted + Math.ceil((isLaterPass ? WAITS_AT_ONCE : WAITS_AT_ONCE / 20) / Math.max(1, this.#lists.size));
  }

  #listsOf({ keys, readersAfter, takersAfter }: AppearedTuple, takes: boolean): List[] {
    const afterSeq = takes ? takersAfter : readersAfter;
    if (keys === null || afterSeq === null) return [];
    return fromStoredKeys(keys).map((anchor) => {
      const name = `${anchor} ${takes} ${afterSeq}`;
      const list = this.#lists.get(name) ?? {
        index: this.#lists.size,
        anchor,
        takes,
        afterSeq,
        tuples: 0,
        waiters: [],
      };
      this.#lists.set(name, list);
      return list;
    });
  }

  /** Reads the lists. Pass its rows to `fill`. */
  get query(): Query<ListedRow> | false {
    if (this.#lists.size === 0) return false;
    const rows = Array.from(this.#lists.values(), ({ index, ...list }) => ({ ...list, place: index }));
    const batch = table(rows, { place: "int", anchor: "text", takes: "int", afterSeq: "int" });
    const oldest = q`
      where t.anchor ${isKey(q`r.anchor`)} and t.anchor is not null and t.takes = r.takes and t.seq > r.after_seq
      order by t.anchor, t.takes, t.seq limit ${this.#limit}`;
    return q`select r.place, ${WAIT_COLUMNS} from ${batch} r ${joinFirstRows("watchbill.waits", "w", oldest)} where w.seq is not null`;
  }

  fill(rows: readonly ListedRow[]): void {
    const lists = [...this.#lists.values()];
    for (const row of rows.toSorted((a, b) => a.seq - b.seq)) lists[row.place]?.waiters.push(toWaiter(row));
  }

  /** The waits that the tuple matches, oldest first. If a list was cut short, they go only as far as the wait `stoppedAt`. */
  matching(appeared: AppearedTuple, takes: boolean): { waiters: Waiter[]; stoppedAt: number | undefined } {
    const lists = this.#listsOf(appeared, takes);
    const keys = fromStoredKeys(appeared.keys ?? "");
    const end = Math.min(...lists.map(({ waiters }) => waiters[this.#limit - 1]?.seq ?? Infinity));
    const waiters = lists
      .flatMap((list) => list.waiters)
      .filter(
        ({ seq, pattern, rejected }) => seq <= end && matches(pattern, keys) && !rejected.includes(appeared.tuple ?? 0),
      )
      .sort((a, b) => a.seq - b.seq);
    return { waiters, stoppedAt: end < Infinity ? end : undefined };
  }
}
