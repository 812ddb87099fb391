// The scenarios for keys, limits and batches. scenarios.mjs says what a scenario is.

export const LIMIT_SCENARIOS = {
  keys: {
    async setUp(node) {
      await node.enqueue("keyed", ["p1", "p2"], { key: "p" });
      const [p1] = (await node.claimLimited("holder", "keyed", 1)).tasks;
      await node.enqueue("keyed", ["p3"], { key: "p" });
      await node.enqueue("keyed", ["q1", "q2"], { key: "q" });
      return { p1 };
    },
    operations: {
      "a claims": (node) => node.claimLimited("a", "keyed", 2),
      "b claims": (node) => node.claimLimited("b", "keyed", 2),
      async "complete, and c claims"(node, { p1 }) {
        await node.complete(p1);
        await node.claimLimited("c", "keyed", 1);
      },
      async "complete, and c looks"(node, { p1 }) {
        await node.complete(p1);
        await node.claimLimited("c", "keyed", 0);
      },
      async "fail, and wakeDue"(node, { p1 }) {
        await node.fail(p1);
        await node.store.wakeDue();
      },
      enqueue: (node) => node.enqueue("keyed", ["r1"], { key: "r" }),
      cancel: (node) => node.cancel(["q1", "p1"], 1),
      "evict a": (node) => node.evict("a"),
      "evict the holder": (node) => node.evict("holder"),
    },
  },

  "a fleet-wide limit": {
    async setUp(node) {
      await node.enqueue("limited", ["x", "y", "z"]);
      const [x] = (await node.claimLimited("holder", "limited", 1)).tasks;
      await node.enqueue("limited", ["ended"], { priority: 1 });
      await node.cancel(["ended"], 1);
      return { x };
    },
    operations: {
      "a claims": (node) => node.claimLimited("a", "limited", 2),
      async "retry, and b claims"(node) {
        await node.retry(["ended"], 2);
        await node.claimLimited("b", "limited", 2);
      },
      "c claims": (node) => node.claimLimited("c", "limited", 1),
      complete: (node, { x }) => node.complete(x),
      cancel: (node) => node.cancel(["y"], 3),
      "evict a": (node) => node.evict("a"),
    },
  },

  successors: {
    async setUp(node) {
      await node.enqueue("keyed", ["p0", "p1", "p2", "p3"], { key: "p" });
      await node.cancel(["p0"], 1);
      const [p1] = (await node.claimLimited("holder", "keyed", 1)).tasks;
      return { p1 };
    },
    operations: {
      "complete, and claim the next": (node, { p1 }) => node.completeAndClaim(p1),
      "complete, and claim the next again": (node, { p1 }) => node.completeAndClaim(p1),
      async "complete two"(node, { p1 }) {
        const [next] = (await node.completeAndClaim(p1)).successors;
        if (next) await node.completeAndClaim(next);
      },
      async "enqueue, and a claims"(node) {
        await node.enqueue("keyed", ["p4"], { key: "p" });
        await node.claimLimited("a", "keyed", 2);
      },
      async "retry the first, and b claims"(node) {
        await node.retry(["p0"], 2);
        await node.claimLimited("b", "keyed", 2);
      },
      async "cancel the running one, and c claims"(node) {
        await node.cancel(["p1"], 3);
        await node.claimLimited("c", "keyed", 2);
      },
      "cancel the next": (node) => node.cancel(["p2"], 4),
      async "pause, and resume"(node) {
        await node.store.pause("keyed", "p");
        await node.store.resume("keyed", "p");
      },
      async "evict the holder, and c claims"(node) {
        await node.evict("holder");
        await node.claimLimited("c", "keyed", 2);
      },
    },
  },

  "a shared limit": {
    async setUp(node) {
      await node.enqueue("push", ["x", "y", "z"]);
      await node.enqueue("pull", ["u", "v"]);
      const [x] = (await node.claimLimited("holder", "push", 1)).tasks;
      return { x };
    },
    operations: {
      "a claims a push": (node) => node.claimLimited("a", "push", 2),
      "b claims a pull": (node) => node.claimLimited("b", "pull", 2),
      async "complete, and c claims both"(node, { x }) {
        await node.complete(x);
        for (const name of ["pull", "push"]) await node.claimLimited("c", name, 1);
      },
      async "set a limit, and clear it"(node) {
        for (const allowance of [{ concurrency: 1 }, undefined])
          await node.store.setOverride({ scope: "limit", name: "api" }, allowance);
      },
      cancel: (node) => node.cancel(["u", "x"], 1),
      "evict a": (node) => node.evict("a"),
    },
  },

  batches: {
    async setUp(node) {
      await node.enqueue("batched", ["x", "y", "u", "v", "w", "z"]);
      const [x, y] = (await node.claimLimited("holder", "batched", 1)).tasks;
      return { x, y };
    },
    operations: {
      "a claims": (node) => node.claimLimited("a", "batched", 2),
      "b claims": (node) => node.claimLimited("b", "batched", 2),
      async "retry the first, and c claims"(node) {
        await node.cancel(["x"], 1);
        await node.retry(["x"], 2);
        await node.claimLimited("c", "batched", 1);
      },
      complete: (node, { x, y }) => node.complete(y, x),
      async "one fails, and wakeDue"(node, { y }) {
        await node.fail(y);
        await node.store.wakeDue();
      },
      "cancel two that wait": (node) => node.cancel(["w", "u"], 3),
      "evict a": (node) => node.evict("a"),
    },
  },
};
