import type { Eviction, Freed, Grounds } from "../contract.js";
import { type Announced, CHANGED, workHints } from "../hints.js";
import { markKeysDirty } from "../limits/dirty-keys.js";
import { CLAIM_COLUMNS, claimRow, IS_HELD, JOIN_HELD, lockTasks } from "../queue/fence.js";
import { addToHistory, type NewEvent } from "../queue/history.js";
import { enqueueOnDead } from "../queue/on-dead.js";
import { returnTuples } from "../space/loans.js";
import { table } from "../sql/batch.js";
import { hasAny, isIn, NOW } from "../sql/fragments.js";
import { atomically, atomicallyByQuery } from "../sql/operation.js";
import { byDialect, type Operation, type Query, q } from "../sql/query.js";
import { wakeJoined } from "../waits/joins.js";
import { fateOf, findBlockers, type HeldTask, type LostLease } from "./crashes.js";
import { instanceOf } from "./identity.js";

// The steps of an eviction, in their order. Any node may finish one that another began.

/** The first step, which decides the eviction. Returns false if the node has had a heartbeat since, or is evicted already. */
export function* markEvicted({ id, beat, grounds, by, blockedBy }: Eviction): Operation<boolean> {
  const [marked] = yield* atomically([
    q`update watchbill.nodes set evicted = ${grounds}, evicted_by = ${by}, blocked_by = ${blockedBy}
      where id = ${id} and evicted is null ${beat === undefined ? q`` : q`and heartbeat = ${beat}`} returning id`,
  ]);
  return marked.length > 0;
}

/**
 * Ends what a frozen or blocked node keeps open on PostgreSQL: its transactions, whose locks its successor needs, and its
 * LISTEN connection, which would fill up and then hold a snapshot. If the process has joined again, what it has opened
 * since is spared.
 */
export function* endTransactions(id: string): Operation<void> {
  yield* atomically([
    byDialect({
      // Another role's backends cannot be ended, and asking would fail the statement. Their idle timeout ends them.
      // A lease from before format 2 has no instance.
      postgres: q`
        select pg_terminate_backend(a.pid) from pg_stat_activity a
        where a.application_name = (
            select tag from watchbill.nodes
            where id = ${id} and evicted <> 'left' and coalesce(instance = ${instanceOf("")}, true))
          and a.datname = current_database() and a.usename = current_user and a.pid <> pg_backend_pid()
          and (a.xact_start is not null or a.query like 'listen %')
          and not exists (
            select 1 from watchbill.nodes n where n.tag = a.application_name and n.evicted is null
              and n.joined_at <= date_part('epoch', coalesce(a.xact_start, a.backend_start)) * 1000)`,
    }),
  ]);
}

const FREED_AT_ONCE = 5000;

/** Frees what an evicted node holds, and deletes its lease once nothing is left. Any node may call it, repeatedly. */
export function* freeEvicted(id: string): Operation<Announced<Freed>> {
  const [[lease], held] = yield* atomically([
    q<Omit<LostLease, "grounds"> & { grounds: Grounds | null }>`
      select evicted as grounds, blocked_by, declarations from watchbill.nodes where id = ${id}`,
    // A row that is locked now may be locked by a frozen process, and is left for a later call.
    q<HeldTask>`
      select seq, owner, fence, id, name, key, parent, attempts, failures, crashes, prefetched, batch, alone_fence, started_at
      from watchbill.tasks where state = 'running' and owner = ${id} limit ${FREED_AT_ONCE} for update skip locked`,
  ]);
  if (!lease?.grounds) return { result: { tasks: [], finished: !lease }, hints: [] };
  const { grounds } = lease;
  const blockers = findBlockers(held, lease);
  const fates = held.map((task) => ({ task, ...fateOf(task, { ...lease, grounds }, blockers) }));
  const deaths = fates.flatMap(({ task, state, error }) => (state === "dead" && error ? { task, error } : []));
  const parents = [...new Set(deaths.flatMap(({ task }) => task.parent ?? []))];
  const events = fates.flatMap(({ task, isCrash, error, state }): NewEvent[] => {
    const kind = grounds === "left" ? "handed-back" : "taken-over";
    const move: NewEvent = { claim: task, startedAt: task.startedAt, grounds, kind, isCrash };
    return error ? [move, { claim: task, kind: state === "dead" ? "dead" : "failed", error }] : [move];
  });
  const batch = table(
    fates.map(({ task, ...fate }) => ({ ...claimRow(task), ...fate, hadCrashes: task.crashes })),
    {
      ...CLAIM_COLUMNS,
      state: "text",
      hadCrashes: "int",
      crashes: "int",
      failures: "int",
      resuming: "int",
      error: "text",
      delayMs: "int",
    },
  );
  // A step that the node recorded since the read has cleared the count of crashes, which then begins again.
  const free =
    held.length > 0 &&
    q<{ seq: number }>`
      update watchbill.tasks as t
      set owner = null, state = r.state, crashes = t.crashes + r.crashes - r.had_crashes, failures = r.failures,
        resuming = r.resuming, moved = ${grounds === "left" ? q`t.moved` : true}, error = coalesce(r.error, t.error),
        run_at = coalesce(${NOW} + r.delay_ms, t.run_at), ended_at = case when r.state = 'dead' then ${NOW} end
      from ${batch} r where ${JOIN_HELD} returning seq`;
  const onDead = enqueueOnDead(deaths);
  const [woken, ...afterWaking] = wakeJoined(parents);
  const leaseDeletion = deleteLease(id);
  const rowsOf = yield* atomicallyByQuery([
    held.length > 0 && lockTasks([...parents, ...held.map(({ seq }) => seq)]),
    ...addToHistory(events, IS_HELD),
    onDead,
    free,
    markKeysDirty(held),
    woken,
    ...afterWaking,
    q`update watchbill.singletons set owner = null, since = ${NOW}
      where name ${isIn(q`select name from watchbill.singletons where owner = ${id} for update skip locked`)}`,
    ...returnTuples(q`owner = ${id}`),
    ...leaseDeletion,
  ]);
  const freedSeqs = new Set(rowsOf(free).map(({ seq }) => seq));
  const freed = fates.filter(({ task }) => freedSeqs.has(task.seq));
  const tasks = freed.map(({ task: { id, name, attempts }, state, error }) => ({
    id,
    name,
    attempts,
    error: state === "dead" ? error : undefined,
  }));
  const finished = rowsOf(leaseDeletion[1]).length > 0;
  const ready = [...freed.map(({ task }) => task), ...rowsOf(onDead), ...rowsOf(woken)];
  // Singletons and loans may have come free too.
  return {
    result: { grounds, tasks, finished },
    hints: ready.length > 0 || finished ? [...workHints(ready), CHANGED] : [],
  };
}

/**
 * Does the work of a foreign key from each owner to its lease, without a check for every claimed row. A claim in flight
 * shares the lease's row, so the lock is granted only after that claim has committed, and the next statement sees what it
 * took. The second query returns the lease if it was deleted.
 */
function deleteLease(id: string): [Query, Query, Query] {
  const holdsNothing = q`
    not ${hasAny(q`from watchbill.tasks where state = 'running' and owner = ${id}`)}
    and not ${hasAny(q`from watchbill.singletons where owner = ${id}`)}
    and not ${hasAny(q`from watchbill.tuples where owner = ${id}`)}`;
  const isLocked = q`(select 1 from watchbill.nodes where id = ${id} for update skip locked) is not null`;
  return [
    // Within this transaction, the row in `evictions` shows that the lock was granted.
    q`insert into watchbill.evictions (node, at, grounds, evicted_by, host, pid, last_beat_at)
      select id, ${NOW}, evicted, evicted_by, host, pid, heartbeat_at from watchbill.nodes where id = ${id} and ${isLocked}
      on conflict do nothing`,
    q`delete from watchbill.nodes where id = ${id} and ${hasAny(q`from watchbill.evictions where node = ${id}`)}
      and ${holdsNothing} returning id`,
    q`delete from watchbill.evictions where node = ${id} and ${hasAny(q`from watchbill.nodes where id = ${id}`)}`,
  ];
}
