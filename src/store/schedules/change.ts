import { WatchbillError } from "../../base/errors.js";
import {
  CRON_PREFIX,
  cronScheduleId,
  type NewSchedule,
  type ScheduleDeclaration,
  type ScheduleRow,
} from "../contract.js";
import { type Announced, CHANGED } from "../hints.js";
import { isCronDeclared } from "../leases/declarations.js";
import { FORCE_WRITE } from "../sql/force-write.js";
import { NOW, TRANSACTION_ID } from "../sql/fragments.js";
import { atomically, one, onlyRow } from "../sql/operation.js";
import { byDialect, literal, type Operation, type Query, q } from "../sql/query.js";
import { deleteSchedules } from "./last-runs.js";
import { scheduleById } from "./read.js";

// Callers' changes are confirmed writes, because one that arrived after its caller had given up would undo a later one.

/** Nodes poll each second, so they need a hint only about a tick that comes sooner than this. */
const HINT_WITHIN_MS = 2000;

const isSameField = (name: string): Query =>
  byDialect({
    sqlite: literal(`s.spec ->> '${name}' = excluded.spec ->> '${name}'`),
    postgres: literal(`s.spec::json ->> '${name}' = excluded.spec::json ->> '${name}'`),
  });

const NEXT_AT = q`case when ${isSameField("pattern")} and ${isSameField("timeZone")} then s.next_at else excluded.next_at end`;
const IS_SAME = q`s.spec = excluded.spec and s.name = excluded.name and s.input = excluded.input and s.tags = excluded.tags`;

/** The next tick stays where it is unless the pattern or the zone changes, even if it is overdue. So does a pause. */
const REPLACE = q`
  on conflict (id) do update set name = excluded.name, spec = excluded.spec, input = excluded.input, tags = excluded.tags,
    version = excluded.version, declared_by = excluded.declared_by, next_at = ${NEXT_AT},
    due_at = case when ${IS_SAME} then s.due_at when s.paused = 0 then ${NEXT_AT} end,
    paused_key = case when ${IS_SAME} then s.paused_key end, error = case when ${IS_SAME} then s.error end,
    revision = case when ${IS_SAME} then s.revision else excluded.revision end`;

export function* setSchedule(
  schedule: NewSchedule,
  isInCallersTransaction: boolean,
): Operation<Announced<ScheduleRow>> {
  const { id, name, spec, input, tags, revision } = schedule;
  const { now } = yield* one(q<{ now: number | string }>`select ${NOW} as now`);
  const nextAt = schedule.firstTickAfter(Number(now));
  const version =
    schedule.version ?? q`coalesce((select k.version from watchbill.task_types k where k.name = ${name}), 0)`;
  const upsert = q<{ transactionId: string | undefined }>`
    insert into watchbill.schedules as s (id, name, spec, input, tags, version, revision, next_at, due_at)
    values (${id}, ${name}, ${spec}, ${input}, ${tags}, ${version}, ${revision}, ${nextAt}, ${nextAt})
    ${REPLACE} returning ${isInCallersTransaction ? TRANSACTION_ID : null} as transaction_id`;
  const [written, rows] = yield* atomically([upsert, scheduleById(id)], "confirmed");
  const isSoon = nextAt !== null && nextAt < Number(now) + HINT_WITHIN_MS;
  return { result: onlyRow(rows), hints: isSoon ? [CHANGED] : [], transactionId: onlyRow(written).transactionId };
}

export function* declareSchedule({ name, spec, nextAt, node, revision }: ScheduleDeclaration): Operation<void> {
  yield* q`
    insert into watchbill.schedules as s (id, name, spec, declared_by, revision, next_at, due_at)
    values (${cronScheduleId(name)}, ${name}, ${spec}, ${node}, ${revision}, ${nextAt}, ${nextAt}) ${REPLACE}`;
}

export function* setSchedulePaused(id: string, isPaused: boolean): Operation<Announced<boolean>> {
  const update = q<{ transactionId: string | undefined }>`
    update watchbill.schedules
    set paused = ${isPaused}, due_at = ${isPaused ? null : q`next_at`}, paused_key = null, error = null, revision = revision + 1
    where id = ${id} returning ${TRANSACTION_ID} as transaction_id`;
  const [[row]] = yield* atomically([update], "confirmed");
  return { result: row !== undefined, hints: row && !isPaused ? [CHANGED] : [], transactionId: row?.transactionId };
}

export function* deleteSchedule(id: string): Operation<Announced<boolean>> {
  if (id.startsWith(CRON_PREFIX) && (yield* isCronDeclared(id.slice(CRON_PREFIX.length)))) {
    throw new WatchbillError("INVALID_OPTION", {
      message: `The schedule ${JSON.stringify(id)} is the \`cron\` option of a task, and a running node would restore it.`,
      remedy: "Pause it, or remove the option from the code.",
      details: { option: "id" },
    });
  }
  const [deleted] = yield* atomically([...deleteSchedules([id]), ...FORCE_WRITE], "confirmed");
  return { result: deleted.length > 0, hints: [] };
}
