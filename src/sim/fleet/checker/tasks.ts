import { isDeepStrictEqual } from "node:util";
import { decodeValue } from "../../../base/values.js";
import type { Enqueued } from "../../../store/contract.js";
import type { Run, Settled } from "../../../definitions/run.js";
import type { Change, Rows } from "../changes.js";
import { CUSTOMER_TAG, type Job, KEEP_MS } from "../workload-settings.js";
import type { World } from "../world.js";
import type { LeaseRules } from "./leases.js";

export type TaskRow = Rows["tasks"];

interface TaskHistory {
  row: TaskRow;
  /** Times that its holder was evicted since it last recorded a step. */
  crashes: number;
  /** The processes that it was taken from. */
  readonly takenFrom: Set<number | undefined>;
  endedAt: number;
  /** Every way in which it has ended. A retry lets it end again. */
  readonly endings: Set<string>;
  wasToldCreated: boolean;
}

// These duplicate the store's definitions on purpose, so that the checker notices a change to the code.
export const hasEnded = ({ state }: TaskRow): boolean => state === "done" || state === "dead" || state === "cancelled";
const CRASHES_TO_DIE = 5;

export const jobOf = ({ input }: TaskRow): Job | undefined => decodeValue(input) as Job | undefined;
/** The `seq` of a task's parent, or of the task whose death it handles, or else 0. */
export const originOf = ({ id, name, parent }: TaskRow): number =>
  name.endsWith(":onDead") ? Number(id.split(":")[1]) : (parent ?? 0);

/** G1 and G5: a task is made once, moves only as its holder or its user says, and ends as it should. */
export class TaskRules {
  readonly kept = new Map<number, TaskHistory>();
  readonly mayBeCancelled = new Set<string>();
  readonly mayBeRetried = new Set<string>();
  /** Ids, and a tag. */
  readonly mayBeDeleted = new Set<string>();
  /** The `seq` of each task that a user's deletion has removed, and not retention. */
  readonly erased = new Set<number>();
  readonly #world: World;
  readonly #leases: LeaseRules;
  /** Unlike `kept`, these three maps include deleted tasks. */
  readonly #bySeq = new Map<number, TaskHistory>();
  readonly #byId = new Map<string, TaskHistory>();
  readonly #byRef = new Map<string, TaskHistory>();
  /** Tasks' rows as they were when claimed: by id and pid, and by those and the fence. An id may be used again. */
  readonly #claims = new Map<string, TaskRow>();
  readonly #claimsOfRuns = new WeakMap<Run, TaskRow>();
  /** By node: the tasks whose handlers it has begun, and which it held until now or until its eviction. */
  readonly #handlers = new Map<string, Set<string>>();
  /** By task, the nonces of the cancels that have yet to reach all of its children. */
  readonly #cancelling = new Map<number, Set<number>>();
  readonly #editions = { acknowledged: 0, run: 0, isCancelled: false };

  constructor(world: World, leases: LeaseRules) {
    this.#world = world;
    this.#leases = leases;
  }

  get unfinished(): TaskRow[] {
    return [...this.kept.values()].map(({ row }) => row).filter((row) => !hasEnded(row));
  }

  byId(id: string): TaskRow | undefined {
    return this.#byId.get(id)?.row;
  }

  acknowledged({ id, created }: Enqueued, { ref, edition }: Job): void {
    const { trace } = this.#world;
    const history = this.#byId.get(id);
    trace.note("users", `are told that ${ref} is ${id}, ${created ? "new" : "known"}`);
    if (!history || jobOf(history.row)?.ref !== ref)
      return trace.fail("G1", `${ref} was acknowledged as ${id}, which is not in the store.`);
    if (created && history.wasToldCreated && !this.#mayBeErased(history.row))
      trace.fail("G1", `Two callers were told that they created ${id}.`);
    history.wasToldCreated ||= created;
    this.#editions.acknowledged = Math.max(this.#editions.acknowledged, edition ?? 0);
  }

  /** Whether the task with this `ref` has ended, or was never made. */
  isOver(ref: string): boolean {
    const row = this.#byRef.get(ref)?.row;
    return !row || hasEnded(row) || !this.kept.has(row.seq);
  }

  /** A handler has begun. */
  began(run: Run, pid: number): void {
    this.#claimsOfRuns.set(run, this.#began(`${run.id} ${pid} ${run.fence}`));
  }

  /** A batch's handler is not told its fences, so this goes by the latest claim of the process. */
  beganInBatch(id: string, pid: number): TaskRow {
    return this.#began(`${id} ${pid}`);
  }

  #began(key: string): TaskRow {
    const claim = this.#claims.get(key) as TaskRow;
    if (!claim) this.#world.trace.fail("G5", `A handler began without a claim: ${key}.`);
    const row = this.kept.get(claim.seq)?.row;
    if (row?.owner && row.fence === claim.fence) this.#handlersOf(row.owner).add(row.id);
    return claim;
  }

  /** The task's row as it was when it was claimed for this run. */
  claimOf(run: Run): TaskRow {
    return this.#claimsOfRuns.get(run) as TaskRow;
  }

  #handlersOf(node: string): Set<string> {
    return this.#handlers.get(node) ?? (this.#handlers.set(node, new Set()).get(node) as Set<string>);
  }

  /** Checks the outcomes that a parent's `join` returned. */
  joined(results: readonly Settled[]): void {
    for (const { id, status } of results) {
      const endings = [...(this.#byId.get(id)?.endings ?? [])];
      if (endings.some((state) => (state === "done") === (status === "fulfilled"))) continue;
      this.#world.trace.fail("G1", `A join gave ${id} as ${status}, but it is ${this.byId(id)?.state}.`);
    }
  }

  /** Checks a change to a task, and returns the previous row. */
  changed({ row, isDeleted }: Change<"tasks">, pid: number): TaskRow | undefined {
    const history = this.kept.get(row.seq);
    if (!history) {
      this.#created(row);
      return undefined;
    }
    const before = history.row;
    history.row = row;
    if (isDeleted) this.#deleted(history);
    else if (before.state === "running") this.#changedWhileRunning(history, before, pid);
    else if (row.state !== before.state) this.#moved(history, before);
    if (hasEnded(row) && !hasEnded(before)) this.#ended(history, before);
    return before;
  }

  /** Whether the task whose handler makes the one with this `ref` has been deleted, and has been enqueued again. */
  #isRootMadeAnew(ref: string): boolean {
    const [root] = ref.split("/");
    return ref !== root && [...this.#bySeq.values()].filter(({ row }) => jobOf(row)?.ref === root).length > 1;
  }

  #created(row: TaskRow): void {
    const { trace } = this.#world;
    const history = {
      row,
      crashes: 0,
      takenFrom: new Set<number | undefined>(),
      endedAt: 0,
      endings: new Set<string>(),
      wasToldCreated: false,
    };
    const ref = row.name.endsWith(":onDead") ? row.id : (jobOf(row)?.ref ?? row.id);
    const duplicate = this.#byRef.get(ref)?.row;
    // Only a user's own enqueue may be repeated after its task has gone, and only a coalescing one while it is there.
    const mayRepeat = row.name === "refresh" || (duplicate && !this.kept.has(duplicate.seq) && !/[/@]/.test(ref));
    // A late enqueue may make a deleted task anew, and that makes its own children.
    if (duplicate && !mayRepeat && !this.#isRootMadeAnew(ref))
      trace.fail("G1", `${ref} was made twice, as ${duplicate.id} and as ${row.id}.`);
    trace.count("tasks");
    this.kept.set(row.seq, history);
    this.#bySeq.set(row.seq, history);
    this.#byId.set(row.id, history);
    this.#byRef.set(ref, history);
  }

  /** Whether a user has asked to delete the task, or one that it goes with. */
  #mayBeErased(row: TaskRow): boolean {
    if (this.mayBeDeleted.has(row.id) || (row.tags !== null && this.mayBeDeleted.has(CUSTOMER_TAG))) return true;
    const origin = this.#bySeq.get(originOf(row))?.row;
    return origin !== undefined && !this.kept.has(origin.seq) && this.#mayBeErased(origin);
  }

  #deleted({ row, endedAt, endings }: TaskHistory): void {
    const { trace, store } = this.#world;
    const parent = this.kept.get(row.parent ?? 0)?.row;
    const hasExpired = hasEnded(row) && store.now() - endedAt >= KEEP_MS;
    this.kept.delete(row.seq);
    if (this.#mayBeErased(row)) {
      trace.count("tasks deleted");
      endings.add("deleted");
      if (!hasExpired) this.erased.add(row.seq);
      if (row.owner) this.#handlersOf(row.owner).delete(row.id);
      this.#editions.isCancelled ||= row.name === "refresh";
      return;
    }
    if (!hasExpired) trace.fail("G1", `${row.id} was deleted too soon, ${row.state}.`);
    if (parent && parent.state !== "done")
      trace.fail("G1", `${row.id} was deleted while its parent may still join it.`);
  }

  #moved(history: TaskHistory, before: TaskRow): void {
    const { trace, store } = this.#world;
    const { id, name, state, owner, fence, scheduledAt } = history.row;
    const move = `${id} went from ${before.state} to ${state}`;
    if (hasEnded(before)) {
      // A manual retry keeps what is left of the task's first delay.
      const retriedState = scheduledAt > store.now() ? "scheduled" : "waiting";
      // Retrying a parent also resumes the children that were cancelled with it.
      if (before.state === "cancelled" && this.mayBeRetried.has(this.#bySeq.get(before.parent ?? 0)?.row.id ?? ""))
        this.mayBeRetried.add(id);
      const isDoneForGood = before.state === "done" && !(name === "redo" && before.round > 0);
      if (isDoneForGood || state !== retriedState || !this.mayBeRetried.has(id)) trace.fail("G1", `${move}.`);
      history.crashes = 0;
    } else if (state === "running") {
      if (before.state !== "waiting" || fence <= before.fence)
        trace.fail("G5", `${move}, and its fence from ${before.fence} to ${fence}.`);
      const claimant = `${id} ${this.#leases.pidOf(owner)}`;
      this.#claims.set(claimant, history.row).set(`${claimant} ${fence}`, history.row);
      if (!this.#leases.isValid(owner)) trace.fail("G5", `${id} was claimed by ${owner}, which has no lease.`);
      else if (name === "stubborn") this.#leases.noteOverdueTask(owner as string);
    } else if (
      state !== "waiting" &&
      state !== "cancelled" &&
      !(state === "scheduled" && jobOf(history.row)?.isDebounced)
    ) {
      trace.fail("G5", `${move} without running.`);
    }
  }

  #changedWhileRunning(history: TaskHistory, before: TaskRow, pid: number): void {
    const { trace } = this.#world;
    const { row } = history;
    const isTakeover = !this.#leases.isValid(before.owner) && (row.state === "waiting" || row.errorCode === "CRASHED");
    if (row.state !== "running" && !isTakeover) this.#handlersOf(before.owner as string).delete(row.id);
    if (row.state === "cancelled") return;
    // An evicted process that is still alive may undo the crash that it was counted as, but may change nothing else.
    if (history.takenFrom.has(pid) && isDeepStrictEqual(row, { ...before, crashes: before.crashes - 1 })) return;
    if (isTakeover) {
      trace.count("tasks freed from an evicted node");
      history.crashes++;
      history.takenFrom.add(this.#leases.pidOf(before.owner));
      const [neighbour] = [...this.#handlersOf(before.owner as string)].filter((id) => id !== row.id);
      if (row.errorCode === "CRASHED" && neighbour)
        trace.fail("G9", `${row.id} died of a crash in which ${neighbour} was running too.`);
    } else if (pid !== this.#leases.pidOf(before.owner)) {
      trace.fail("G5", `${row.id} was changed by process ${pid} while ${before.owner} held it.`);
    } else if (row.state === "running" && (row.owner !== before.owner || row.fence !== before.fence)) {
      trace.fail("G5", `${row.id} was claimed while it was running.`);
    } else if (row.progress !== before.progress && decodeValue(row.progress as string) !== row.fence) {
      trace.fail("G5", `${row.id} has progress from fence ${row.progress} under fence ${row.fence}.`);
    }
  }

  #ended(history: TaskHistory, before: TaskRow): void {
    const { trace, store } = this.#world;
    const { row } = history;
    history.endedAt = store.now();
    history.endings.add(row.state);
    trace.count(`tasks ${row.state}`);
    if (row.name === "refresh") {
      if (row.state === "done") this.#editions.run = Math.max(this.#editions.run, jobOf(row)?.edition ?? 0);
      else this.#editions.isCancelled = true;
    }
    if (row.state === "done") {
      if (jobOf(row)?.spoilsBatch || (row.name.startsWith("bulk") && jobOf(row)?.isDoomed))
        trace.fail("G1", `${row.id} is done, though it failed in its batch.`);
      const result = decodeValue(row.result as string) as { id: string; fence: number } | undefined;
      if (!result || (result.id === row.id && result.fence === before.fence)) return;
      trace.fail("G5", `${row.id} has the result ${row.result} under fence ${before.fence}.`);
    } else if (!this.#mayDieOrBeCancelled(history)) {
      trace.fail("G1", `${row.id} is ${row.state} for no good reason (${row.errorCode}).`);
    }
  }

  #mayDieOrBeCancelled({ row, crashes }: TaskHistory): boolean {
    if (row.state === "cancelled") {
      return (
        this.mayBeCancelled.has(row.id) ||
        (!row.detached && this.#bySeq.get(row.parent ?? 0)?.row.state === "cancelled")
      );
    }
    if (row.errorCode === "CRASHED") return crashes >= CRASHES_TO_DIE;
    if (row.errorCode === "Error") return jobOf(row)?.spoilsBatch === true;
    return row.errorCode === "PermanentError" && jobOf(row)?.isDoomed === true;
  }

  /** A cancel may leave a task's children for later only while the store has a record of that. */
  cascadeChanged({ row, isDeleted }: Change<"cascades">): void {
    if (row.kind !== "cancelled") return;
    const nonces = this.#cancelling.get(row.task) ?? new Set();
    if (isDeleted) nonces.delete(row.nonce);
    else nonces.add(row.nonce);
    if (nonces.size > 0) return void this.#cancelling.set(row.task, nonces);
    this.#cancelling.delete(row.task);
    if (this.kept.get(row.task)?.row.state === "cancelled") this.#checkChildrenEnded(row.task);
  }

  #checkChildrenEnded(seq: number): void {
    const orphan = this.unfinished.find(({ parent, detached }) => parent === seq && !detached);
    if (orphan)
      this.#world.trace.fail("G1", `${this.kept.get(seq)?.row.id} was cancelled, but its child ${orphan.id} was not.`);
  }

  /** Call at the end of each commit that ended tasks. */
  checkChildrenAndOnDead(ended: readonly TaskRow[]): void {
    const { trace } = this.#world;
    for (const { seq, id, name, state, fence } of ended) {
      if (state === "cancelled" && !this.#cancelling.has(seq)) this.#checkChildrenEnded(seq);
      const lacksOnDead = state === "dead" && name === "flaky" && !this.#byId.has(`onDead:${seq}:${fence}`);
      if (lacksOnDead) trace.fail("G1", `${id} died, and its onDead was not enqueued.`);
    }
  }

  finalCheck(): void {
    const { acknowledged, run, isCancelled } = this.#editions;
    if (run >= acknowledged || isCancelled) return;
    this.#world.trace.fail("G1", `Edition ${acknowledged} was acknowledged, but coalescing ran none after ${run}.`);
  }
}
