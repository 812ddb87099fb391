import { type Claim, type EventKind, type Grounds, HISTORY_CLAIMS, type Note } from "../contract.js";
import { table } from "../sql/batch.js";
import { hasAny, isIn, NOW } from "../sql/fragments.js";
import { atomically, type Optional } from "../sql/operation.js";
import { type Operation, type Query, q } from "../sql/query.js";
import { CLAIM_COLUMNS, claimRow } from "./fence.js";

export interface NewEvent {
  readonly claim: Claim;
  readonly kind: EventKind;
  readonly step?: string | undefined;
  readonly startedAt?: number | null | undefined;
  readonly grounds?: Grounds | undefined;
  readonly error?: string | undefined;
  /** Set on a takeover that was counted as a crash. */
  readonly isCrash?: true | undefined;
}

/** The lock keeps an event from committing beside the deletion of its task, which would leave it behind. */
const TASK_EXISTS = hasAny(q`from watchbill.tasks t where t.seq = r.task for key share`);

/** Adds the events for which `condition` holds. The condition sees each event's claim as `r`. */
export function addToHistory(events: readonly NewEvent[], condition = TASK_EXISTS): Optional[] {
  if (events.length === 0) return [];
  const batch = table(
    events.map(({ claim, ...event }) => ({ ...claimRow(claim), ...event })),
    { ...CLAIM_COLUMNS, kind: "text", step: "text", startedAt: "int", grounds: "text", error: "text", isCrash: "int" },
  );
  const long = events.filter(({ claim }) => claim.fence > HISTORY_CLAIMS).map(({ claim }) => claim.seq);
  return [
    q`insert into watchbill.events (task, fence, kind, step, at, node, started_at, grounds, error, is_crash)
      select r.task, r.held, r.kind, coalesce(r.step, ''), ${NOW}, r.holder, r.started_at, r.grounds, r.error, r.is_crash
      from ${batch} r where ${condition} on conflict do nothing`,
    long.length > 0 && trimHistory(q`t.seq ${isIn(long)}`),
  ];
}

/** Deletes the events that are too old from the history of the tasks `t` that match `which`. Whatever adds an event runs it. */
export function trimHistory(which: Query): Query {
  const long = q`select t.seq from watchbill.tasks t where ${which} and t.fence > ${HISTORY_CLAIMS}`;
  return q`
    delete from watchbill.events as e where task ${isIn(long)}
      and fence <= (select t.fence from watchbill.tasks t where t.seq = e.task) - ${HISTORY_CLAIMS}`;
}

export function* addNotes(claim: Claim, notes: readonly Note[]): Operation<void> {
  yield* atomically(addToHistory(notes.map((note) => ({ claim, ...note }))));
}
