import { DEFAULTS } from "../contract.js";
import { advisoryLock, hasAny, NOW } from "../sql/fragments.js";
import { byDialect, literal, type Query, q } from "../sql/query.js";

// A name's backlog and a space's tuples are bounded, and checking the bound must not mean counting them at every write.
//
// On SQLite, triggers keep an exact count in `occupancy`. On PostgreSQL such a row would make every writer wait for every
// other. There the row holds the last count, with the table's `seq` at that time. Each new row takes a new `seq`, so
// nothing needs counting again until `seq` has grown by a share of the room that was left.

/** Something that holds a limited number of rows. */
export interface Capacity {
  /** Its name in `occupancy`. */
  readonly name: Query;
  readonly limit: Query;
  readonly table: "tasks" | "tuples";
  /** Counts its rows. */
  readonly count: Query;
}

/** A count misses rows that are not yet committed, so writes use only this share of the room before they count again. */
const ROOM_DIVISOR = 16;
/** However little room is left, a count serves for this share of the limit. That bounds the cost of counting per write. */
const OVERSHOOT_DIVISOR = 100;
/** A count that refuses a write stays valid for a millisecond per this many rows, so that refusing is cheap too. */
const ROWS_PER_MS_OF_VALIDITY = 250;

/**
 * Tasks that resume after a wait do not count. Parents that wait for room come back to the queue to try again, and
 * could otherwise fill it themselves.
 */
export function backlogOf({
  name,
  maxWaiting,
}: {
  name: string | Query;
  maxWaiting?: number | Query | undefined;
}): Capacity {
  const count = (state: string): Query =>
    q`(select count(*) from watchbill.tasks where ${literal(`state = '${state}'`)} and name = ${name} and resuming = 0)`;
  const declared = q`coalesce((select max_waiting from watchbill.task_types where name = ${name}), ${DEFAULTS.maxWaiting})`;
  return {
    name: q`('tasks ' || ${name})`,
    limit: maxWaiting === undefined ? declared : q`coalesce(${maxWaiting}, ${declared})`,
    table: "tasks",
    count: q`${count("waiting")} + ${count("scheduled")}`,
  };
}

export function spaceOf(space: string | Query, maxTuples: number): Capacity {
  return {
    name: q`('tuples ' || ${space})`,
    limit: q`${maxTuples}`,
    table: "tuples",
    count: q`(select count(*) from watchbill.tuples where space = ${space})`,
  };
}

/** Asks the sequence, because reading the table's last row would make SERIALIZABLE transactions abort each other. */
const lastSeq = ({ table }: Capacity): Query =>
  literal(`coalesce(pg_sequence_last_value('watchbill.${table}_seq_seq'), 0)`);

const lastCount = ({ name }: Capacity): Query => q`from watchbill.occupancy o where o.name = ${name}`;

/** How many more rows fitted at the last count. */
const roomAtLastCount = (capacity: Capacity): Query =>
  q`(${capacity.limit} - coalesce((select o.used ${lastCount(capacity)}), 0))`;

/** A condition that is true if `wanted` more rows fit, and false if that takes a new count to tell. */
export function plainlyFits(capacity: Capacity, wanted: number | Query): Query {
  const { limit } = capacity;
  const allowance = q`case when o.used < ${limit}
    then greatest((${limit} - o.used) / ${ROOM_DIVISOR}, ${limit} / ${OVERSHOOT_DIVISOR}) else 0 end`;
  const lastAllowedSeq = q`coalesce((select o.counted_at_seq + ${allowance} ${lastCount(capacity)}), ${limit})`;
  return byDialect({
    sqlite: q`${wanted} <= ${roomAtLastCount(capacity)}`,
    postgres: q`(select ${lastSeq(capacity)} + ${wanted} <= ${lastAllowedSeq})`,
  });
}

export interface Room {
  /** How many of the wanted rows fit, or more. It may be negative. */
  readonly room: number;
  readonly most: number;
}

/**
 * Counts again if the last count cannot tell whether `wanted` rows fit. The last query gives the answer. `fewest` is the
 * least that the caller would write. An old count may only refuse, or several callers would each fill the room that it shows.
 */
export function measureRoom(capacity: Capacity, wanted: number, fewest = wanted): [Query, Query, Query<Room>] {
  const fits = plainlyFits(capacity, wanted);
  const isRefusedLately = hasAny(q`
    ${lastCount(capacity)} and o.used + ${fewest} > ${capacity.limit}
    and ${NOW} between o.counted_at and o.counted_at + o.used / ${ROWS_PER_MS_OF_VALIDITY} - 1`);
  const needsCount = q`not ${fits} and not ${isRefusedLately}`;
  return [
    ...recount(capacity, needsCount),
    q<Room>`select ${roomAtLastCount(capacity)} as room, ${capacity.limit} as most`,
  ];
}

function recount(capacity: Capacity, isNeeded: Query): [Query, Query] {
  return [
    // Callers that arrive during a count wait for it here, and may then find that they need none.
    advisoryLock(capacity.name, isNeeded),
    byDialect({
      postgres: q`
        insert into watchbill.occupancy (name, counted_at_seq, counted_at, used)
        select ${capacity.name}, ${lastSeq(capacity)}, ${NOW}, ${capacity.count} where ${isNeeded}
        on conflict (name) do update
        set counted_at_seq = excluded.counted_at_seq, counted_at = excluded.counted_at, used = excluded.used`,
    }),
  ];
}

/** Up to this limit counting is cheap, so a write that is near the limit counts again in its own transaction. */
export const EXACT_UP_TO = 10_000;

/** Keeps racing writers from overshooting: run `queries`, and then write only if `fits`. */
export function reserveRoom(capacity: Capacity, wanted: number): { queries: Query[]; fits: Query } {
  return { queries: recount(capacity, q`true`), fits: q`${wanted} <= ${roomAtLastCount(capacity)}` };
}

/**
 * Counts inside a caller's transaction, which sees its own uncommitted rows too. It gives no row under SERIALIZABLE, where
 * counting would make concurrent transactions abort each other.
 */
export function roomSeenByCaller({ limit, count }: Capacity): Query<Pick<Room, "room">> {
  return byDialect({
    postgres: q`select ${limit} - (${count}) as room where current_setting('transaction_isolation') <> 'serializable'`,
  });
}
