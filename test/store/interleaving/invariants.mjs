import assert from "node:assert/strict";

const SHARED = { name: "api", concurrency: 2 };

export const LIMITS = {
  push: { keyed: false, shared: SHARED },
  pull: { keyed: false, shared: SHARED },
  batched: { keyed: false, concurrency: 2, batching: { max: 2, waitMs: 0, aloneAfter: 1 } },
  keyed: { keyed: true, concurrencyPerKey: 1 },
  limited: { keyed: false, concurrency: 2 },
};

const COLUMNS = {
  tasks: "seq, id, name, state, owner, fence, key, parent, batch, run_at, ended_at",
  steps: "task, name, kind, fence, value",
  waits: "task, children, pattern",
  nodes: "id, evicted",
  singletons: "name, owner, fence",
  ledger: "owner, fence",
  tuples: "id, owner, loan, body",
  cascades: "nonce, kind",
  wake_ups: "seq",
};
const READ_STATE = `select ${Object.entries(COLUMNS)
  .map(
    ([name, columns]) =>
      `(select coalesce(json_agg(r), '[]') from (select ${columns} from watchbill.${name}) r) ${name}`,
  )
  .join(", ")}`;

/** What has been committed. */
export async function readState(observer) {
  const [state] = (await observer.query({ name: "state", text: READ_STATE })).rows;
  return { ...state, task: (seqOrId) => state.tasks.find(({ seq, id }) => seq === seqOrId || id === seqOrId) };
}

const isOpen = (task) => task !== undefined && task.ended_at === null;
const isAsleep = (task) => task?.state === "suspended" || task?.state === "scheduled";

/** What must hold for every commit. `first` is the state in which the schedule began. */
export function checkCommit(before, after, first) {
  checkHolders(before, after);
  checkWaits(after);
  checkLimits(before, after, first);
  checkPruning(before, after);
  checkTuples(before, after);
}

function checkHolders(before, after) {
  for (const task of after.tasks) {
    const old = before.task(task.seq);
    assert.equal(task.state === "running", task.owner !== null, `holder: ${task.id} is ${task.state}`);
    if (old && task.fence !== old.fence)
      assert.equal(old.state, "waiting", `holder: ${task.id} was claimed while it was ${old.state}`);
    if (old?.state === "done") assert.equal(task.state, "done", `holder: ${task.id} was done, and is ${task.state}`);
    if (old && task.state === "done" && old.state !== "done")
      assert.equal(old.state, "running", `holder: ${task.id} became done while it was ${old.state}`);
    if (!old && task.parent !== null)
      assert.equal(before.task(task.parent)?.state, "running", `holder: ${task.id} was spawned with no claim`);
  }
  for (const step of after.steps) {
    if (before.steps.some(({ task, name }) => task === step.task && name === step.name)) continue;
    const { state, fence } = before.task(step.task) ?? {};
    assert(state === "running" && fence === step.fence, `holder: the step ${step.name} committed under a stale claim`);
  }
  for (const { owner, fence } of after.ledger.slice(before.ledger.length))
    assert(
      before.singletons.some((term) => term.owner === owner && term.fence === fence),
      "holder: a singleton wrote after its term",
    );
  for (const { id } of after.nodes)
    assert(
      before.nodes.some((node) => node.id === id),
      `holder: the lease of ${id} came back after its eviction`,
    );
  for (const { id, name, owner } of [...after.tasks, ...after.singletons, ...after.tuples])
    assert(!owner || after.nodes.some((node) => node.id === owner), `orphan: ${id ?? name} is held by a deleted lease`);
}

function checkWaits({ tasks, waits, cascades, task }) {
  for (const wait of waits) {
    assert(isAsleep(task(wait.task)), "wake-up: a task that is not asleep has a wait");
    // While a retry is on its way down, a parent also waits for cancelled children.
    if (wait.children && !cascades.some(({ kind }) => kind === "retried"))
      assert(JSON.parse(wait.children).map(task).some(isOpen), "wake-up: a parent sleeps on after its last child");
  }
  for (const { seq, id } of tasks.filter((each) => isAsleep(each) && each.run_at === null))
    assert(
      waits.some((wait) => wait.task === seq),
      `wake-up: ${id} sleeps and waits for nothing`,
    );
}

function checkLimits(before, after, first) {
  const running = after.tasks.filter(({ state }) => state === "running");
  const limited = running.filter(({ name }) => name === "limited");
  assert(limited.length <= LIMITS.limited.concurrency, `limit: ${limited.length} limited tasks run at once`);
  const sharing = running.filter(({ name }) => LIMITS[name]?.shared);
  assert(sharing.length <= SHARED.concurrency, `limit: ${sharing.length} tasks run at once under a shared limit`);
  checkBatches(running.filter(({ name }) => name === "batched"));
  for (const task of running.filter(({ key }) => key !== null)) {
    const others = after.tasks.filter(({ key, seq }) => key === task.key && seq !== task.seq);
    assert(!others.some(({ state }) => state === "running"), `limit: two tasks of the key ${task.key} run at once`);
    if (before.task(task.seq)?.state === "running") continue;
    // A task that is enqueued or retried during the claim has no place in its order.
    const overtaken = others.find((other) => other.seq < task.seq && isOpen(other) && isOpen(first.task(other.seq)));
    assert(!overtaken, `limit: ${task.id} overtook ${overtaken?.id}`);
  }
}

/** A node claims only once in a schedule, so the owner tells two claims apart whatever the store calls their batches. */
function checkBatches(running) {
  const { concurrency, batching } = LIMITS.batched;
  const places = running.map(({ owner, batch }) => `${owner} ${batch}`);
  assert(new Set(places).size <= concurrency, `limit: ${new Set(places).size} batches run at once`);
  for (const place of places)
    assert(places.filter((other) => other === place).length <= batching.max, "limit: a batch is too large");
}

function checkPruning(before, after) {
  for (const task of before.tasks.filter(({ seq }) => !after.task(seq))) {
    assert(!isOpen(task), `pruning: ${task.id} was deleted while it was ${task.state}`);
    const parent = after.task(task.parent);
    assert(!parent || parent.state === "done", `pruning: ${task.id} was deleted, and its parent may still join it`);
  }
  for (const step of before.steps.filter(({ task }) => after.task(task)))
    assert(
      after.steps.some(({ task, name }) => task === step.task && name === step.name),
      `pruning: the step ${step.name} was deleted before its task`,
    );
}

function checkTuples(before, after) {
  const taken = after.steps.filter(({ kind }) => kind === "waitFor").map(({ value }) => value);
  const everywhere = [...taken, ...after.tuples.map(({ body }) => body)];
  assert.equal(new Set(everywhere).size, everywhere.length, "tuple: a tuple is in two places");
  for (const { body } of before.tuples) assert(everywhere.includes(body), `tuple: ${body} was lost`);
}

/** What must hold once the background work that the schedule left has been done. */
export function checkAtRest({ tasks, waits, tuples, nodes, steps, task }) {
  const stuck = tasks.find(({ name, state }) => name in LIMITS && state === "waiting");
  assert(!stuck, `wake-up: no claim finds ${stuck?.id}`);
  // Every tuple in the scenarios matches every pattern.
  if (tuples.some(({ loan }) => loan === null))
    assert(!waits.some(({ pattern }) => pattern), "wake-up: a task sleeps on beside a tuple that it waits for");
  assert(!nodes.some(({ evicted }) => evicted), "orphan: an evicted lease cannot be deleted");
  assert(
    steps.every((step) => task(step.task)),
    "pruning: a step outlives its task",
  );
}

/** For a family in which only the root is cancelled and retried: its descendants share its fate. */
export function checkFamily({ tasks, task }) {
  const isCancelled = task("root").state === "cancelled";
  for (const each of tasks.filter(({ parent }) => parent !== null)) {
    if (isCancelled) assert(!isOpen(each), `orphan: ${each.id} is ${each.state} under a cancelled root`);
    else assert(each.state !== "cancelled", `orphan: ${each.id} stays cancelled under a root that was retried`);
  }
}
