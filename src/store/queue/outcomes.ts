import {
  type Claim,
  claimKey,
  type ClaimedTask,
  type Outcome,
  type SuccessorRequest,
  type TaskState,
} from "../contract.js";
import { type Announced, type Hint, workHints } from "../hints.js";
import { markTasksKeysDirty } from "../limits/dirty-keys.js";
import { markIdleKeysDirty, takeSuccessors } from "../limits/successors.js";
import { table } from "../sql/batch.js";
import { hasAny, isIn, NOW } from "../sql/fragments.js";
import { atomically, atomicallyByQuery, type Optional } from "../sql/operation.js";
import { type Operation, type Query, q } from "../sql/query.js";
import { beginWaits } from "../waits/begin-waits.js";
import { wakeJoined } from "../waits/joins.js";
import { wakeReceivers } from "../waits/message-waits.js";
import { CLAIM_COLUMNS, claimRow, IS_HELD, JOIN_HELD, lockTasks } from "./fence.js";
import { addToHistory, type NewEvent } from "./history.js";
import { enqueueOnDead } from "./on-dead.js";
import { beginNextRounds } from "./rounds.js";
import { toClaimedTask } from "./take.js";

type Done = Extract<Outcome, { kind: "done" }>;
type NotDone = Exclude<Outcome, Done>;
type Applied = Pick<Claim, "seq" | "fence">;

/**
 * Records a batch of outcomes in one round trip, and says of each whether it was accepted. Sending an outcome again is
 * safe, and gives the same answer.
 */
export function* finish(
  unordered: readonly Outcome[],
  requests: readonly SuccessorRequest[] = [],
): Operation<Announced<{ accepted: boolean[]; successors: ClaimedTask[] }>> {
  // Sorted, because the tasks' rows are locked in this order.
  const outcomes = unordered.toSorted((a, b) => a.task.seq - b.task.seq);
  const done = outcomes.filter((outcome) => outcome.kind === "done");
  const others = outcomes.filter((outcome) => outcome.kind !== "done");
  const suspensions = others.filter((outcome) => outcome.kind === "suspended");
  const deaths = others.filter((outcome) => outcome.kind === "dead");
  const parents = new Set([...done, ...deaths].flatMap(({ task }) => task.parent ?? []));
  const joining = suspensions.filter(({ targets }) => targets.some((target) => "children" in target));
  const receiving = suspensions.filter(({ targets }) => targets.some((target) => "message" in target));

  const owner = requests[0]?.of[0]?.owner ?? "";
  const succeeding = requests.map((request) => takeSuccessors(request, owner));
  const succeeded = new Set(requests.flatMap(({ of }) => of));
  const keyed = outcomes.flatMap(({ task }) => (task.key === null || succeeded.has(task) ? [] : task.seq));
  const onDead = enqueueOnDead(deaths);
  const updates = [complete(done), leaveRunning(others)];
  const [woken, ...afterWaking] = wakeJoined([...parents, ...joining.map(({ task }) => task.seq)]);
  const [received, ...afterReceiving] = wakeReceivers(receiving.map(({ task }) => task.seq));
  const rowsOf = yield* atomicallyByQuery([
    parents.size + others.length + requests.length > 0 &&
      lockTasks([...parents, ...outcomes.map(({ task }) => task.seq)]),
    // These check that each claim is still held, so they go before the updates that end the claims.
    ...addToHistory(others.map(toEvent), IS_HELD),
    ...others.map((outcome) => outcome.kind === "reset" && forgetSteps(outcome)),
    ...beginNextRounds(others.filter((outcome) => outcome.kind === "continued")),
    pauseKeys(others),
    ...beginWaits(suspensions),
    onDead,
    ...succeeding,
    ...updates,
    keyed.length > 0 && markTasksKeysDirty(keyed),
    ...requests.map(markIdleKeysDirty),
    woken,
    ...afterWaking,
    received,
    ...afterReceiving,
  ]);

  const requeued = others.filter(({ kind }) => kind === "reset" || kind === "continued").map(({ task }) => task);
  const hints: Hint[] = workHints([...rowsOf(woken), ...rowsOf(received), ...rowsOf(onDead), ...requeued]);
  if (done.length + deaths.length > 0) hints.push({ kind: "done" });
  const applied = updates.flatMap((update) => rowsOf(update));
  const successors = succeeding.flatMap((query) => rowsOf(query)).map((row) => toClaimedTask(owner, row));
  if (applied.length === outcomes.length) return { result: { accepted: outcomes.map(() => true), successors }, hints };
  const accepted = new Set(applied.map(claimKey));
  const unapplied = outcomes.filter(({ task }) => !accepted.has(claimKey(task)));
  for (const claim of yield* findAppliedBefore(unapplied)) accepted.add(claimKey(claim));
  const stale = unapplied.filter(({ task }) => !accepted.has(claimKey(task)));
  yield* atomically(addToHistory(stale.map(({ task }) => ({ claim: task, kind: "refused" }))));
  return { result: { accepted: unordered.map(({ task }) => accepted.has(claimKey(task))), successors }, hints };
}

/** The common outcome. It adds no row to the history. */
function complete(outcomes: readonly Done[]): Optional<Applied> {
  if (outcomes.length === 0) return false;
  const rows = outcomes.map(({ task, result }) => ({ task: task.seq, holder: task.owner, held: task.fence, result }));
  return q`
    update watchbill.tasks as t set state = 'done', owner = null, result = r.result, error = null, ended_at = ${NOW}
    from ${table(rows, { ...CLAIM_COLUMNS, result: "text" })} r where ${JOIN_HELD} returning seq, fence`;
}

/** What an outcome does to its task. */
interface Transition {
  readonly state: TaskState;
  readonly event: NewEvent["kind"];
  readonly error?: string | undefined;
  readonly delayMs?: number;
  readonly wakeAt?: number | undefined;
  readonly failed?: boolean;
  /** The next claim continues this attempt, instead of beginning another. */
  readonly resuming?: boolean;
}

function transitionOf(outcome: NotDone): Transition {
  switch (outcome.kind) {
    case "dead":
      return { state: "dead", event: "dead", error: outcome.error };
    case "failed":
      return { state: "scheduled", event: "failed", error: outcome.error, delayMs: outcome.delayMs, failed: true };
    case "postponed":
      return { state: "scheduled", event: "postponed", delayMs: outcome.delayMs };
    case "reset":
    case "continued":
      return { state: "waiting", event: outcome.kind, delayMs: 0, resuming: true };
    case "suspended": {
      const { retry, wakeAt } = outcome;
      if (!retry) return { state: "suspended", event: "suspended", wakeAt, resuming: true };
      return { state: "scheduled", event: retry.error ? "failed" : "postponed", error: retry.error, wakeAt };
    }
  }
}

const transitionRow = (outcome: NotDone) => ({ ...claimRow(outcome.task), ...transitionOf(outcome) });
const DUE_AT = q`coalesce(r.wake_at, ${NOW} + r.delay_ms)`;

function leaveRunning(outcomes: readonly NotDone[]): Optional<Applied> {
  if (outcomes.length === 0) return false;
  const batch = table(outcomes.map(transitionRow), {
    ...CLAIM_COLUMNS,
    state: "text",
    error: "text",
    delayMs: "int",
    wakeAt: "int",
    failed: "int",
    resuming: "int",
  });
  return q`
    update watchbill.tasks as t
    set state = r.state, owner = null, error = r.error, run_at = ${DUE_AT},
      failures = t.failures + coalesce(r.failed, 0), resuming = coalesce(r.resuming, 0),
      busy_steps = case when r.failed = 1 or r.state = 'dead' then null else t.busy_steps end,
      ended_at = case when r.state = 'dead' then ${NOW} end
    from ${batch} r where ${JOIN_HELD} returning seq, fence`;
}

function toEvent(outcome: NotDone): NewEvent {
  const { event, error } = transitionOf(outcome);
  const step = outcome.kind === "suspended" ? outcome.step : outcome.kind === "reset" ? outcome.steps[0] : undefined;
  return { claim: outcome.task, kind: event, startedAt: outcome.task.startedAt, error, step };
}

function forgetSteps({ task, steps }: Extract<Outcome, { kind: "reset" }>): Query {
  const isHeld = hasAny(q`from ${table([claimRow(task)], CLAIM_COLUMNS)} r where ${IS_HELD}`);
  return q`delete from watchbill.steps where task = ${task.seq} and name ${isIn(steps)} and ${isHeld}`;
}

/** A service that told one task to come back later would tell the other tasks of its key the same. */
function pauseKeys(outcomes: readonly NotDone[]): Optional {
  const rows = outcomes
    .filter((outcome) => outcome.task.key !== null && transitionOf(outcome).event === "postponed")
    .map((outcome) => ({ ...transitionRow(outcome), name: outcome.task.name, key: outcome.task.key }));
  if (rows.length === 0) return false;
  const batch = table(rows, { ...CLAIM_COLUMNS, name: "text", key: "text", delayMs: "int", wakeAt: "int" });
  // Sorted, because two nodes that paused the same keys in different orders would deadlock.
  return q`
    insert into watchbill.pauses as p (name, key, until)
    select r.name, r.key, max(${DUE_AT}) from ${batch} r where ${IS_HELD} group by r.name, r.key order by r.name, r.key
    on conflict (name, key) do update set until = excluded.until where p.until < excluded.until`;
}

/** The outcomes that an earlier try recorded, whose reply was lost. */
function findAppliedBefore(outcomes: readonly Outcome[]): Query<Applied> {
  const rows = outcomes.map((outcome) => ({
    ...claimRow(outcome.task),
    kind: outcome.kind === "done" ? "done" : transitionOf(outcome).event,
  }));
  return q`
    select r.task as seq, r.held as fence from ${table(rows, { ...CLAIM_COLUMNS, kind: "text" })} r
    where case when r.kind = 'done'
      then (select t.state = 'done' and t.fence = r.held from watchbill.tasks t where t.seq = r.task)
      else ${hasAny(q`from watchbill.events e where e.task = r.task and e.fence = r.held and e.kind = r.kind`)} end`;
}

/** Gives back tasks that the node has not started, as if they had not been claimed. */
export function* release(claims: readonly Claim[]): Operation<Announced<void>> {
  const rows = claims.map(claimRow).sort((a, b) => a.task - b.task);
  const [released] = yield* atomically([
    q<{ name: string; seq: number }>`
      update watchbill.tasks as t set state = 'waiting', owner = null, attempts = t.attempts - 1, started_at = null
      from ${table(rows, CLAIM_COLUMNS)} r where ${JOIN_HELD} returning name, seq`,
    markTasksKeysDirty(claims.map(({ seq }) => seq)),
  ]);
  return { result: undefined, hints: workHints(released) };
}
