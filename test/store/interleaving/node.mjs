import { realClock } from "../../../dist/base/clock.js";
import { ANY, encodeTuple, patternKeys } from "../../../dist/definitions/tuple.js";
import { cancel } from "../../../dist/store/admin/cascades.js";
import { DEFAULTS } from "../../../dist/store/contract.js";
import { recordSpawns } from "../../../dist/store/queue/steps.js";
import { recordFound } from "../../../dist/store/space/record-tuples.js";
import { q } from "../../../dist/store/sql/query.js";
import { createStore } from "../../../dist/store/store.js";
import { LIMITS } from "./invariants.mjs";

// Whatever has ended may be pruned at once.
const SETTINGS = { ...DEFAULTS, keepDoneMs: 0, keepDeadMs: 0, version: 1, timeoutMs: 1000, retries: 0, backoff: {} };
const DECLARATIONS = ["job", ...Object.keys(LIMITS)].map((name) => ({
  ...SETTINGS,
  name,
  hasOnDead: false,
  hasCron: false,
  hasKey: name === "keyed",
}));
const PATTERN = patternKeys("default", ["go", ANY]);

const newTask = (id, extra) => ({ id, hasOwnId: true, nonce: 1, priority: 0, input: "null", ...extra });
const stepOf = (task, name, kind) => ({ task, name, kind, status: "done", value: "1", failures: 0, position: 0 });

const spawnOf = (task, ids) => ({
  record: stepOf(task, `spawn ${ids[0]}`, "spawn"),
  children: { name: "job", tasks: ids.map((id) => newTask(id)), parent: { seq: task.seq, detached: false } },
});

function* firstRoundTrips(count, operation) {
  let step = operation.next();
  for (let sent = 0; sent < count && !step.done; sent++) step = operation.next(yield step.value);
}

/** The store's calls, with the arguments that a node or a client would give them. */
export function nodeOn(database) {
  const store = createStore(database, realClock);
  const finish = (task, outcome) => store.finish([{ task, ...outcome }]);
  const suspend = (task, targets, wakeAt) => finish(task, { kind: "suspended", step: "wait", wakeAt, targets });
  const untilComplete = async (call) => {
    while (!(await call()).isComplete);
  };
  return {
    store,
    join: (id) =>
      store.join(
        { id, tag: id, host: "here", pid: 1, machine: null, born: null, address: null, pooled: false, serves: [] },
        DECLARATIONS,
      ),
    enqueue: (name, ids, extra) => store.enqueueAll({ name, tasks: ids.map((id) => newTask(id, extra)) }),
    claim: async (owner, slots) =>
      (await store.claim({ owner, slots, suspects: [], wanted: [{ name: "job", version: 1, prefetch: 0 }] })).tasks,
    claimLimited: (owner, name, slots) =>
      store.claimLimited({
        owner,
        name,
        slots,
        version: 1,
        prefetch: 0,
        limits: LIMITS[name],
        maySuspect: false,
        sharedWith: ["push", "pull"],
      }),
    /** Completes a keyed task, and claims the next of its key in the same commit. */
    completeAndClaim: (task) =>
      store.finishAndClaim([{ task, kind: "done", result: "1" }], [{ name: task.name, version: 1, of: [task] }]),
    complete: (...tasks) => store.finish(tasks.map((task) => ({ task, kind: "done", result: "1" }))),
    die: (task) => finish(task, { kind: "dead", error: "{}" }),
    fail: (task) => finish(task, { kind: "failed", error: "{}", delayMs: 0 }),
    joinChildren: (task, children, wakeAt) => suspend(task, [{ step: "wait", children }], wakeAt),
    awaitTuple: (task, takes, wakeAt) =>
      suspend(task, [{ step: "wait", pattern: PATTERN, takes, rejected: [] }], wakeAt),
    recordSteps: (...tasks) => store.recordSteps(tasks.map((task) => stepOf(task, "step", "step"))),
    spawn(task, ids) {
      const { record, children } = spawnOf(task, ids);
      return store.recordSpawn(record, children);
    },
    /** Each task spawns two children, in one statement. */
    spawnTogether: (...tasks) =>
      database.run(() => recordSpawns(tasks.map((task) => spawnOf(task, [`${task.id}/1`, `${task.id}/2`])))),
    writeTuple: (id) => store.writeTuple({ id, space: "default", ...encodeTuple("default", ["go", id]) }),
    takeTuple: (task) =>
      store.recordTuple(stepOf(task, "take", "waitFor"), { pattern: PATTERN, take: true, deadline: null }),
    /** Each task takes the tuple at its place in `found`, in one statement. */
    takeTogether: (tasks, found) =>
      database.run(() =>
        recordFound(
          tasks.map((task, index) => ({
            record: { ...stepOf(task, "take", "waitFor"), value: found[index].body },
            tuple: found[index].seq,
            takes: true,
          })),
        ),
      ),
    findTuples: (limit) => store.findTuples(PATTERN, { limit }),
    borrowTuple: (owner, loan) => store.lendTuple({ loan, pattern: PATTERN, term: { owner } }),
    async leadAndWrite(owner) {
      const fence = await store.acquireSingleton("one", owner);
      const body = () => q`insert into watchbill.ledger values (${owner}, ${fence})`;
      if (fence) await store.singletonTransaction({ body }, { name: "one", owner, fence });
    },
    cancel: (ids, nonce) => untilComplete(() => store.cancel(ids, nonce)),
    retry: (ids, nonce) => untilComplete(() => store.retry(ids, nonce)),
    /** A cancel whose caller dies once the tasks themselves are cancelled, and leaves their descendants to the nodes. */
    cancelAndDie: (ids, nonce) => database.run(() => firstRoundTrips(2, cancel(ids, nonce))),
    async evict(id, blockedBy) {
      await store.markEvicted({ id, grounds: blockedBy ? "blocked" : "gone", by: "test", blockedBy });
      await store.freeEvicted(id);
    },
  };
}
