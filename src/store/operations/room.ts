import { byDialect, type Operation, one, q } from "../query.js";
import { DEFAULTS, type EnqueueRequest } from "../contract.js";

// Counting a million rows at every enqueue would be too slow. But each new task takes a new `seq`, so after one count
// there is certainly room until `seq` has grown by the room that was left.

/** What one process remembers of one name's backlog. */
export interface Room {
  /** Enqueues that stay at or below this `seq` need no count. */
  safeUntilSeq: number;
  /** The `maxWaiting` that was asked for when that was worked out. */
  askedLimit: number | undefined;
  limit: number;
  /** A large backlog that was full is taken to be full until then, so that refusing stays cheap. */
  fullUntil: number;
}

export class Rooms {
  readonly #byName = new Map<string, Room>();

  for({ name, maxWaiting }: EnqueueRequest): Room {
    let room = this.#byName.get(name);
    if (!room || room.askedLimit !== maxWaiting) {
      room = { safeUntilSeq: -1, askedLimit: maxWaiting, limit: 0, fullUntil: 0 };
      this.#byName.set(name, room);
    }
    return room;
  }
}

export const LAST_SEQ = q`coalesce((select max(seq) from watchbill.tasks), 0)`;

/** Others' enqueues in flight cannot be seen. Using only a share of the room unchecked leaves the rest for them. */
const UNCHECKED_SHARE = 1 / 16;
const ROWS_COUNTED_PER_MS = 5000;

/** How many of `wanted` new tasks fit. In a caller's transaction, which may stay open for long, no lock is taken. */
export function* measureRoom(
  request: EnqueueRequest,
  room: Room,
  wanted: number,
  store: { readonly lastSeq: number; readonly now: number; readonly mayLock: boolean },
): Operation<number> {
  if (wanted === 0 || store.lastSeq + wanted <= room.safeUntilSeq) return wanted;
  if (store.now < room.fullUntil) return 0;
  const { name } = request;
  if (store.mayLock) {
    yield* byDialect({ postgres: q`select pg_advisory_xact_lock(hashtextextended('watchbill room ' || ${name}, 0))` });
  }
  const counted = yield* one(q<{ backlog: number; last: number; declared: number | null }>`
    select (select count(*) from watchbill.tasks where state = 'waiting' and name = ${name})
        + (select count(*) from watchbill.tasks where state = 'scheduled' and name = ${name}) as backlog,
      ${LAST_SEQ} as last, (select max_waiting from watchbill.kinds where name = ${name}) as declared`);
  room.limit = request.maxWaiting ?? Number(counted.declared ?? DEFAULTS.maxWaiting);
  const backlog = Number(counted.backlog);
  const free = Math.max(0, room.limit - backlog);
  room.safeUntilSeq = Number(counted.last) + Math.floor(free * UNCHECKED_SHARE);
  room.fullUntil = free === 0 ? store.now + Math.floor(backlog / ROWS_COUNTED_PER_MS) : 0;
  return Math.min(wanted, free);
}
