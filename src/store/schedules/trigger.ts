import type { DueSchedule, Enqueued, Trigger } from "../contract.js";
import { changedMeanwhile } from "../errors.js";
import type { Announced } from "../hints.js";
import { enqueueAll } from "../queue/enqueue.js";
import { declaredVersion } from "../queue/insert-tasks.js";
import { flag } from "../sql/fragments.js";
import { atomically, onlyRow } from "../sql/operation.js";
import { Assertion, type Operation, q } from "../sql/query.js";
import { hasRevision, IS_RUNNING, recordLastRuns } from "./last-runs.js";

/** A caller's driver may give large integers as text, or as BigInts. */
type Numeric = number | string | bigint;

interface Row extends Pick<DueSchedule, "name" | "spec" | "input" | "tags"> {
  readonly revision: Numeric;
  readonly version: Numeric;
  readonly declaredVersion: Numeric;
  readonly isRunning: Numeric;
  readonly lastId: string | null;
}

/** Enqueues a run by its task's name, and leaves the next tick where it is. Gives undefined if there is no such schedule. */
export function* triggerSchedule(
  { id, runId, revision }: Trigger,
  isInCallersTransaction: boolean,
): Operation<Announced<Enqueued | undefined>> {
  const [, [row]] = yield* atomically([
    // A caller's transaction keeps this lock, so the assertion below cannot fail and abort it.
    isInCallersTransaction && q`select 1 from watchbill.schedules where id = ${id} for update`,
    q<Row>`
      select name, spec, input, tags, revision, version, ${declaredVersion(q`s.name`)} as declared_version,
        ${flag(IS_RUNNING)} as is_running, (select l.id from watchbill.last_runs l where l.schedule = s.id) as last_id
      from watchbill.schedules s where id = ${id}`,
  ]);
  if (!row) return { result: undefined, hints: [] };
  const { name, input, lastId } = row;
  const wouldOverlap = Number(row.isRunning) === 1 && (JSON.parse(row.spec) as { overlap: string }).overlap === "skip";
  // If the last run is this call's own, its reply was lost, and the enqueue below finds it.
  if (wouldOverlap && lastId !== null && lastId !== runId) return { result: { id: lastId, created: false }, hints: [] };
  const request = {
    name,
    version: Math.max(Number(row.version), Number(row.declaredVersion)),
    tasks: [{ id: runId, nonce: 0, priority: 0, input, tags: JSON.parse(row.tags) as string[] }],
  };
  const { result, ...announced } = yield* enqueueAll(request, {
    ...(isInCallersTransaction && { isInCallersTransaction }),
    alongside: (wasWritten) => [
      q`update watchbill.schedules set revision = ${revision}, error = null
        where id = ${id} and revision = ${Number(row.revision)} and ${wasWritten}`,
      !isInCallersTransaction && new Assertion(q`not ${wasWritten} or ${hasRevision(id, revision)}`, changedMeanwhile),
      recordLastRuns([{ schedule: id, runId }], revision),
    ],
  });
  return { ...announced, result: onlyRow(result) };
}
