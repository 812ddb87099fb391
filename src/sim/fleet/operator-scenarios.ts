import { hasCode } from "../../base/errors.js";
import { repeat, type Scenario } from "./users.js";
import { CUSTOMER_TAG } from "./workload-settings.js";

/** What operators do to the tasks of other scenarios. */
export const OPERATOR_SCENARIOS: Record<string, Scenario> = {
  pauses: {
    needs: [],
    play: (users) =>
      repeat(2, async () => {
        await users.waitRandomTime();
        const name = users.rng.pick(users.nodeOptions.tasks ?? [])?.name ?? "note";
        await users.attempt((client) => client.pause(name));
        await users.wait(users.rng.between(0, 5000));
        await users.retryUntilDone((client) => client.resume(name));
      }),
  },
  cancels: {
    needs: [],
    play: (users) =>
      repeat(3, async () => {
        await users.waitRandomTime();
        const id = users.rng.pick(users.checker.tasks.unfinished)?.id;
        if (id === undefined) return;
        users.checker.tasks.mayBeCancelled.add(id);
        await users.attempt((client) => client.cancel(id));
        if (users.rng.chance(0.5)) return;
        await users.wait(users.rng.random() ** 2 * 2000);
        users.checker.tasks.mayBeRetried.add(id);
        await users.attempt((client) => client.retry(id));
      }),
  },
  deletions: {
    needs: [],
    play: (users) =>
      repeat(3, async () => {
        const { tasks, deletions } = users.checker;
        await users.waitRandomTime();
        const all = [...tasks.kept.values()].map(({ row }) => row);
        const task = users.rng.pick(users.rng.chance(0.7) ? tasks.unfinished : all);
        // A late enqueue may make the task anew, and it would not find the tuple that it took before. So a contest is
        // left alone, and an approval gets a spare ticket.
        if (!task || task.name === "contest") return;
        tasks.mayBeDeleted.add(task.id);
        if (await users.attempt((client) => client.delete(task.id))) deletions.acknowledged(task);
        if (task.name === "approve") await users.retryUntilDone((client) => client.space().write(["ticket", task.seq]));
      }),
  },
};

/** Tags a customer's tasks, and erases them while they run. */
export const ERASURE: Scenario = {
  needs: ["family", "flaky", "note", "speak"],
  async play(users) {
    const { tasks, deletions } = users.checker;
    await users.waitRandomTime();
    for (const name of ["family", "speak"] as const)
      await users.enqueue(name, { ref: users.newRef(name) }, { tags: [CUSTOMER_TAG] });
    await users.wait(users.rng.random() ** 2 * 3000);
    const { tagged } = deletions;
    tasks.mayBeDeleted.add(CUSTOMER_TAG);
    // It times out if no node is there to work out the tags of tasks that were enqueued by name.
    const unlessTimeout = (error: unknown) => (hasCode(error, "TIMEOUT") ? undefined : Promise.reject(error));
    const count = await users.attempt((client) => client.deleteMany({ tag: CUSTOMER_TAG }).catch(unlessTimeout));
    // Another deletion may have taken some of the tasks, and may still be at work on their rows.
    if (count !== undefined && tasks.mayBeDeleted.size === 1) for (const task of tagged) deletions.acknowledged(task);
  },
};
