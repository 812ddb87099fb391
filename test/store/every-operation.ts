import { randomNonce, realRandom } from "../../src/base/random.js";
import { patternKeys } from "../../src/definitions/tuple.js";
import type { ClaimedTask, Limits } from "../../src/store/contract.js";
import { sql, toWrite } from "../../src/store/statements.js";
import { newTask, newTuple, type openStore, stepRecord } from "../support/open-store.js";
import { joining, newTasks, waitingFor } from "./metered-store.js";

type Watch = (label: string, act: () => Promise<unknown>) => Promise<unknown>;

/**
 * Takes a few tasks and tuples through the store's operations, each inside `watch`. Every round touches only rows of its
 * own, and sends the same statements. `size` is the size of its batches: a batch of one is sent as other SQL than the rest.
 */
export async function runEveryOperation(
  opened: ReturnType<typeof openStore>,
  round: string,
  size: number,
  watch: Watch,
) {
  const { store } = opened;
  const [name, keyed, serial, batched, owner] = ["job", "keyed", "serial", "batched", "node"].map(
    (word) => `${word} ${round}`,
  );
  const type = { name, version: 1 };
  const pattern = patternKeys("default", ["go", round]);
  const tuple = (id: string) => newTuple(`${id} ${round}`, ["go", round]);
  const batch = (prefix: string, extra = {}) =>
    newTasks(size, `${prefix} ${round}`).map((task) => ({ ...task, ...extra }));
  const limits = { keyed: true, concurrency: 50, concurrencyPerKey: 5, throttlePerKey: { max: 50, perMs: 1000 } };
  let held: ClaimedTask[] = [];
  const ids = () => held.map(({ id }) => id);
  const claim = async (of = name) => {
    const wanted = [
      { name: of, version: 1, prefetch: 1 },
      { name: "idle", version: 1, prefetch: 1 },
    ];
    held = (await store.claim({ owner, slots: size, suspects: [type], wanted })).tasks;
    if (held.length !== size) throw new Error(`Claimed ${held.length} tasks of ${size}.`);
  };
  const claimLimited = async (of = keyed, given: Limits = limits) => {
    const claimed = await store.claimLimited({
      name: of,
      version: 1,
      prefetch: 0,
      owner,
      limits: given,
      slots: size,
      maySuspect: true,
    });
    held = claimed.tasks;
    return claimed;
  };
  const finish = (outcome: object) => store.finish(held.map((task) => ({ task, ...outcome }) as never));
  let parents: ClaimedTask[] = [];
  const childrenOf = ({ id }: ClaimedTask) => batch(`child of ${id}`);

  const operations: [label: string, act: () => Promise<unknown>][] = [
    ["join", () => opened.join(owner, keyed)],
    ["heartbeat", () => store.heartbeat(owner)],
    ["enqueue with ids", () => store.enqueueAll({ name, tasks: batch("t", { hasOwnId: true }) })],
    ["enqueue again", () => store.enqueueEach(batch("t", { hasOwnId: true }).map((task) => ({ name, tasks: [task] })))],
    ["enqueue near the limit", () => store.enqueueAll({ name: `small ${round}`, maxWaiting: size, tasks: batch("s") })],
    ["enqueue, coalescing", () => store.enqueueAll({ name: `later ${round}`, tasks: batch("c", { coalesce: "c" }) })],
    ["poll", () => store.poll({ types: [type, { name: keyed, version: 1 }], singletons: ["one"] })],
    ["read priorities", () => store.readPriorities([{ ...type, keys: "all" }])],
    ["read a waiting task", () => store.readTask(`t ${round}0`, 10)],
    ["claim", claim],
    ["release", () => store.release(held)],
    ["claim again", claim],
    ["read claims", () => store.readClaims(owner)],
    [
      "read some claims",
      () =>
        store.readClaims(
          owner,
          held.map(({ seq }) => seq),
        ),
    ],
    ["record steps", () => store.recordSteps(held.map((task) => stepRecord(task, "s")))],
    [
      "record writes",
      () =>
        store.recordWrites(
          held.map((task) =>
            stepRecord(task, "u", { writes: [toWrite(sql`update watchbill.settings set value = value where false`)] }),
          ),
        ),
    ],
    ["explain a failure", () => store.explainFailure(held[0], "s")],
    ["save progress", () => store.saveProgress(held.map((task) => ({ task, progress: "1" })))],
    ["fail", () => finish({ kind: "failed", error: "{}", delayMs: 0 })],
    ["fail again", () => finish({ kind: "failed", error: "{}", delayMs: 0 })],
    ["wake retries", () => store.wakeDue()],
    ["claim with steps", claim],
    ["reset", () => finish({ kind: "reset", steps: ["u"] })],
    ["claim after a reset", claim],
    [
      "wait for a tuple",
      () => store.finish(held.map((task) => ({ ...waitingFor(task, pattern), recheckForMs: 60_000 }))),
    ],
    ["look for the tuple", () => store.wakeForTuples()],
    ["write a tuple", () => store.writeTuple(tuple("first"))],
    ["wake for the tuple", () => store.wakeForTuples()],
    ["claim the woken", claim],
    ["find tuples", () => store.findTuples(pattern, { limit: 5 })],
    ["write a tuple, replacing", () => store.writeTuple({ ...tuple("second"), replace: pattern })],
    ["lend", () => store.lendTuple({ loan: `a ${round}`, pattern, term: { owner } })],
    ["give back", () => store.releaseLoan(`a ${round}`)],
    ["take", () => store.recordTuple(stepRecord(held[0], "w"), { pattern, take: true, deadline: null })],
    ["write another", () => store.writeTuple(tuple("third"))],
    ["lend for a time", () => store.lendTuple({ loan: `b ${round}`, pattern, term: { holdMs: 60_000 } })],
    ["renew", () => store.renewLoan(`b ${round}`, 120_000)],
    ["acknowledge", () => store.acknowledgeLoan(`b ${round}`)],
    ["write many", () => Promise.all(held.map(({ id }) => store.writeTuple(tuple(`for ${id}`))))],
    [
      "find and take many",
      async () => {
        await Promise.all(held.map(() => store.findTuples(pattern, { limit: 1 })));
        const found = await store.findTuples(pattern, { limit: size });
        const take = (task, index) => {
          const wait = { pattern, take: true, deadline: null, found: { seq: found[index].seq, value: "1" } };
          return store.recordTuple(stepRecord(task, "found"), wait);
        };
        await Promise.all(held.map(take));
      },
    ],
    ["write one that expires", () => store.writeTuple({ ...tuple("fourth"), ttlMs: 0 })],
    ["expire", () => store.expireTuples()],
    ["read tuple events", async () => store.readTupleEvents(pattern, (await store.endOfTupleEvents()) - 2)],
    [
      "spawn",
      () =>
        Promise.all(
          (parents = held).map((task) =>
            store.recordSpawn(stepRecord(task, "spawn"), {
              name: `child ${round}`,
              tasks: childrenOf(task),
              parent: { seq: task.seq, detached: false },
            }),
          ),
        ),
    ],
    [
      "join children",
      () =>
        store.finish(
          parents.map((task) =>
            joining(
              task,
              childrenOf(task).map(({ id }) => id),
            ),
          ),
        ),
    ],
    ["cancel a family", () => store.cancel(ids(), randomNonce(realRandom))],
    ["retry a family", () => store.retry(ids(), randomNonce(realRandom))],
    ["claim the parents", claim],
    [
      "wait again",
      () =>
        store.finish(
          (parents = held).map((task) =>
            joining(
              task,
              childrenOf(task).map(({ id }) => id),
            ),
          ),
        ),
    ],
    [
      "finish children",
      async () => {
        const wanted = [{ name: `child ${round}`, version: 1, prefetch: 0 }];
        held = (await store.claim({ owner, slots: size * size, suspects: [], wanted })).tasks;
        await finish({ kind: "done", result: "1" });
      },
    ],
    ["read endings", () => store.readEndings(ids())],
    ["read states", () => store.readStates(ids())],
    [
      "list children",
      () => store.listTasks({ parent: parents[0].id, order: "index", limit: 10, after: undefined, values: [] }),
    ],
    ["claim the joined", claim],
    ["sleep", () => finish({ kind: "suspended", step: "z", wakeAt: Date.now() + 1e9, targets: [] })],
    ["resume early", () => Promise.all(held.map((task) => store.resumeEarly(task, 1)))],
    ["claim the resumed", claim],
    ["die", () => finish({ kind: "dead", error: "{}" })],
    ["enqueue without keys", () => store.enqueueAll({ name: keyed, tasks: batch("u") })],
    [
      "assign keys",
      async () =>
        store.assignKeys(
          keyed,
          ((await claimLimited()).unkeyed ?? []).map(({ seq }) => ({ seq, key: "k" })),
        ),
    ],
    ["enqueue with keys", () => store.enqueueAll({ name: keyed, tasks: [{ ...newTask(`k ${round}`), key: "other" }] })],
    ["claim with limits", claimLimited],
    ["postpone a key", () => finish({ kind: "postponed", delayMs: 60_000 })],
    ["pause", () => store.pause(keyed, "k")],
    ["resume", () => store.resume(keyed, "k")],
    ["cancel by key", () => store.cancelUnkeyed({ name: keyed, key: "gone" }, randomNonce(realRandom))],
    ["claim with limits again", claimLimited],
    ["join for more names", () => Promise.all([serial, batched].map((each) => opened.join(`for ${each}`, each)))],
    [
      "enqueue under two names",
      () =>
        store.enqueueEach([
          ...[1, 2].flatMap((n) =>
            batch(`serial ${n}`).map((task, key) => ({ name: serial, tasks: [{ ...task, key: `${key}` }] })),
          ),
          ...batch("batched").map((task) => ({ name: batched, tasks: [task] })),
        ]),
    ],
    ["claim serial keys", () => claimLimited(serial, { keyed: true, concurrencyPerKey: 1 })],
    [
      "finish and claim successors",
      async () => {
        const outcomes = held.map((task) => ({ task, kind: "done", result: "1" }) as const);
        const { successors } = await store.finishAndClaim(outcomes, [{ name: serial, version: 1, of: held }]);
        if (successors.length !== size) throw new Error(`Claimed ${successors.length} successors of ${size}.`);
      },
    ],
    ["override a limit", () => store.setOverride({ scope: "limit", name: round }, { concurrency: 2 })],
    [
      "claim a batch under a shared limit",
      () =>
        claimLimited(batched, {
          keyed: false,
          shared: { name: round, concurrency: 1 },
          batching: { max: 2, waitMs: 0, aloneAfter: 1 },
        }),
    ],
    ["acquire a singleton", () => store.acquireSingleton(`one ${round}`, owner)],
    ["evict", () => opened.evict(owner)],
    ["take back crashes", () => store.uncountCrashes(owner)],
  ];
  for (const [label, act] of operations) await watch(label, act);
}
