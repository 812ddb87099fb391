import assert from "node:assert/strict";
import { checkFamily } from "./invariants.mjs";
import { LIMIT_SCENARIOS } from "./limit-scenarios.mjs";

// A scenario is a state of the store, and the operations that may race in it. The node "holder" has the claims that `setUp`
// makes and returns. The nodes "a" and "b" claim during the race. An operation whose name ends in "again" is the repeat of
// a call whose reply was lost, which may overlap with the first.

const LONG_AGO = 1;

const claimAll = async (node) => Object.fromEntries((await node.claim("holder", 10)).map((task) => [task.id, task]));

/** A root with two children, the first of which has a child. All are running. */
async function setUpFamily(node) {
  await node.enqueue("job", ["root"]);
  const { root } = await claimAll(node);
  await node.spawn(root, ["first", "second"]);
  const children = await claimAll(node);
  await node.spawn(children.first, ["grandchild"]);
  return { root, ...children, ...(await claimAll(node)) };
}

export const SCENARIOS = {
  ...LIMIT_SCENARIOS,

  claims: {
    async setUp(node) {
      await node.enqueue("job", ["x", "y"]);
      const held = await claimAll(node);
      await node.enqueue("job", ["z"], { coalesce: "z" });
      await node.writeTuple("t");
      return held;
    },
    operations: {
      "a claims": (node) => node.claim("a", 2),
      "b claims": (node) => node.claim("b", 2),
      "a runs a singleton": (node) => node.leadAndWrite("a"),
      "a borrows": (node) => node.borrowTuple("a", "loan"),
      "a joins again": (node) => node.join("a"),
      "evict a": (node) => node.evict("a"),
      "evict a again": (node) => node.evict("a"),
      "evict the holder": (node) => node.evict("holder"),
      "b has a heartbeat": (node) => node.store.heartbeat("b"),
      async "evict b as silent"(node) {
        const readBeat = async () => (await node.store.readLeases()).leases.find(({ id }) => id === "b").beat;
        const beat = await readBeat();
        if (await node.store.markEvicted({ id: "b", beat, grounds: "silent", by: "test" }))
          assert.equal(await readBeat(), beat, "eviction: a node was evicted as silent after a heartbeat");
      },
      "record steps": (node, { x, y }) => node.recordSteps(y, x),
      complete: (node, { x, y }) => node.complete(y, x),
      release: (node, { x, y }) => node.store.release([y, x]),
      cancel: (node) => node.cancel(["z", "y", "x"], 1),
      coalesce: (node) => node.enqueue("job", ["later"], { coalesce: "z" }),
    },
  },

  joins: {
    async setUp(node) {
      const family = await setUpFamily(node);
      await node.joinChildren(family.first, ["grandchild"], LONG_AGO);
      return family;
    },
    operations: {
      "the root joins": (node, { root }) => node.joinChildren(root, ["second"]),
      "the root joins again": (node, { root }) => node.joinChildren(root, ["second"]),
      "a child completes": (node, { second }) => node.complete(second),
      "two complete": (node, { second, grandchild }) => node.complete(grandchild, second),
      "a child dies": (node, { second }) => node.die(second),
      "a child blocks its node": (node, { second }) => node.evict("holder", second.seq),
      "cancel a child": (node) => node.cancel(["second"], 1),
      "retry a child": (node) => node.retry(["second"], 2),
      wakeDue: (node) => node.store.wakeDue(),
      prune: (node) => node.store.prune(),
    },
  },

  "a waiting parent": {
    async setUp(node) {
      const family = await setUpFamily(node);
      await node.joinChildren(family.root, ["first", "second"]);
      return family;
    },
    operations: {
      "the first completes": (node, { first }) => node.complete(first),
      "the second completes": (node, { second }) => node.complete(second),
      "cancel the first": (node) => node.cancel(["first"], 1),
      "the second blocks its node": (node, { second }) => node.evict("holder", second.seq),
      "cancel the root": (node) => node.cancel(["root"], 2),
      "a claims": (node) => node.claim("a", 2),
    },
  },

  "a running family": {
    setUp: setUpFamily,
    operations: {
      cancel: (node) => node.cancel(["root"], 1),
      "cancel again": (node) => node.cancel(["root"], 1),
      "cancel, and die": (node) => node.cancelAndDie(["root"], 3),
      retry: (node) => node.retry(["root"], 2),
      "the root spawns": (node, { root }) => node.spawn(root, ["third"]),
      "a child spawns": (node, { second }) => node.spawn(second, ["late", "later"]),
      "two complete": (node, { first, second }) => node.complete(second, first),
      "evict the holder": (node) => node.evict("holder"),
    },
    checkAtRest: checkFamily,
  },

  "a cancelled family": {
    async setUp(node) {
      await setUpFamily(node);
      await node.cancel(["root"], 1);
    },
    operations: {
      retry: (node) => node.retry(["root"], 2),
      "retry again": (node) => node.retry(["root"], 2),
      cancel: (node) => node.cancel(["root"], 3),
      "a node helps": (node) => node.store.continueCascade(2),
      async "the root runs"(node) {
        const [task] = await node.claim("a", 1);
        if (task?.id !== "root") return;
        const endings = await node.store.readEndings(["first", "second"], 1000);
        const [root] = await node.store.readStates(["root"]);
        const seesCancel = endings.some(({ state }) => state === "cancelled");
        assert(root.state !== "running" || !seesCancel, "orphan: a retried root finds its children cancelled");
        await node.joinChildren(task, ["first", "second"]);
        const [after] = await node.store.readStates(["root"]);
        assert(after.state !== "waiting", "wake-up: a retried root is woken by children that are still to be retried");
      },
    },
    checkAtRest: checkFamily,
  },

  tuples: {
    async setUp(node) {
      await node.enqueue("job", ["taker", "next taker", "reader", "x", "y"]);
      const held = await claimAll(node);
      await node.awaitTuple(held.taker, true, LONG_AGO);
      await node.awaitTuple(held["next taker"], true);
      await node.awaitTuple(held.reader, false);
      await node.store.wakeForTuples();
      await node.writeTuple("lent");
      await node.borrowTuple("a", "loan");
      return held;
    },
    operations: {
      write: (node) => node.writeTuple("t"),
      async "write again, and wake"(node) {
        await node.writeTuple("t");
        await node.store.wakeForTuples();
      },
      async "suspend, and wake"(node, { x }) {
        await node.awaitTuple(x, true);
        await node.store.wakeForTuples();
      },
      async "suspend to read, and wake"(node, { y }) {
        await node.awaitTuple(y, false);
        await node.store.wakeForTuples();
      },
      async "return, and take"(node, { x }) {
        await node.store.releaseLoan("loan");
        await node.takeTuple(x);
      },
      async "evict a, and take"(node, { y }) {
        await node.evict("a");
        await node.takeTuple(y);
      },
      wakeForTuples: (node) => node.store.wakeForTuples(),
      wakeDue: (node) => node.store.wakeDue(),
      cancel: (node) => node.cancel(["taker", "y"], 1),
    },
  },

  "merged spawns": {
    setUp: setUpFamily,
    operations: {
      "two spawn": (node, { first, second }) => node.spawnTogether(second, first),
      "two spawn again": (node, { first, second }) => node.spawnTogether(second, first),
      "two others spawn": (node, { root, grandchild }) => node.spawnTogether(grandchild, root),
      "two record steps": (node, { first, second }) => node.recordSteps(first, second),
      "a child completes": (node, { grandchild }) => node.complete(grandchild),
      cancel: (node) => node.cancel(["root"], 1),
      "evict the holder": (node) => node.evict("holder"),
    },
    checkAtRest(state) {
      checkFamily(state);
      for (const { id, seq } of ["root", "first", "second", "grandchild"].map(state.task)) {
        const hasStep = state.steps.some(({ task, name }) => task === seq && name === `spawn ${id}/1`);
        const made = state.tasks.filter((child) => child.id.startsWith(`${id}/`)).length;
        assert.equal(made, hasStep ? 2 : 0, `spawn: ${id} has ${made} children, and ${hasStep ? "a" : "no"} record`);
      }
    },
  },

  "merged takes": {
    async setUp(node) {
      await node.enqueue("job", ["w", "x", "y", "z"]);
      for (const id of ["t", "u", "v"]) await node.writeTuple(id);
      return { ...(await claimAll(node)), found: await node.findTuples(3) };
    },
    operations: {
      "two take": (node, { w, x, found: [t, u] }) => node.takeTogether([w, x], [t, u]),
      "two take again": (node, { w, x, found: [t, u] }) => node.takeTogether([w, x], [t, u]),
      "two others take": (node, { y, z, found: [t, u] }) => node.takeTogether([z, y], [u, t]),
      "two want one": (node, { y, z, found: [t] }) => node.takeTogether([y, z], [t, t]),
      "one takes the next": (node, { w, found: [, , v] }) => node.takeTogether([w], [v]),
      "one takes alone": (node, { y }) => node.takeTuple(y),
      "a borrows": (node) => node.borrowTuple("a", "loan"),
      cancel: (node) => node.cancel(["z", "w"], 1),
      "evict the holder": (node) => node.evict("holder"),
    },
  },

  retention: {
    async setUp(node) {
      const family = await setUpFamily(node);
      await node.complete(family.grandchild, family.second);
      await node.die(family.first);
      await node.enqueue("job", ["dead"]);
      const { dead } = await claimAll(node);
      await node.recordSteps(dead);
      await node.die(dead);
      return family;
    },
    operations: {
      prune: (node) => node.store.prune(),
      async "prune twice"(node) {
        await node.store.prune();
        await node.store.prune();
      },
      retry: (node) => node.retry(["dead", "first"], 1),
      "the root completes": (node, { root }) => node.complete(root),
      "cancel the root": (node) => node.cancel(["root"], 2),
      "enqueue a used id": (node) => node.enqueue("job", ["dead"], { nonce: 2 }),
    },
  },
};
