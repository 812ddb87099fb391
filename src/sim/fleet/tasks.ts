import { ANY } from "../../definitions/tuple.js";
import { sql } from "../../store/statements.js";
import { PermanentError, RetryAfterError } from "../../definitions/errors.js";
import { singleton } from "../../definitions/singleton.js";
import type { TaskRef } from "../../definitions/task-ref.js";
import type { Checker } from "./checker/checker.js";
import { defineCapacityTasks } from "./capacity-tasks.js";
import { defineConversationTasks } from "./conversation-tasks.js";
import { catchStepError, taskDefiner } from "./handler-tools.js";
import type { NodeProcess } from "./node-process.js";
import {
  BOUNDED,
  type Job,
  KEEP_MS,
  KEYED,
  NEW_VERSION,
  SINGLETON,
  THROTTLED,
  TIMEOUT_MS,
} from "./workload-settings.js";
import type { World } from "./world.js";

/** The application that the simulated fleet runs. */
export function defineApplication(world: World, checker: Checker) {
  const { rng, trace, store } = world;
  const define = taskDefiner(world, checker);

  const note = define("note", { keep: { done: KEEP_MS } }, async () => {});

  // It has no retries, so it would die if a store error wrongly used one up.
  const transfer = define("transfer", { retries: 0 }, async ({ ref, workMs }, tools) => {
    const { run } = tools;
    await Promise.all([tools.call("quote", workMs ?? 0), tools.call("screen", rng.shortMs())]);
    void run.progress(run.fence);
    await run.transaction("debit", async (tx) => {
      await tx.sql`insert into ledger values (${run.id}, 'debit', ${run.fence})`;
      await tx.enqueue(note, { ref: `${ref}/receipt` });
    });
    await tools.process.work(rng.shortMs());
    await run.write("credit", sql`insert into ledger values (${run.id}, 'credit', ${run.fence})`);
    await tools.process.work(rng.shortMs());
  });

  const flaky = define("flaky", { onDead: () => {}, keep: { done: KEEP_MS } }, async ({ isDoomed }, tools) => {
    const outcome = tools.call("try", rng.shortMs(), { fails: () => rng.chance(0.6) });
    await tools.saw("verdict", outcome.catch(catchStepError));
    if (isDoomed) throw new PermanentError("It cannot be done.");
    if (tools.run.attempt === 1) throw new Error("It failed between steps.");
  });

  const nap = define("nap", {}, async ({ ref, workMs = 0 }, tools) => {
    const { run } = tools;
    await tools.call("before", 0);
    checker.steps.beginsSleep(run);
    await run.sleep("rest", workMs);
    if (!store.hasClockMoved) checker.steps.slept(run, workMs);
    const racers = [
      run.sleep("limit", 1500).then(() => "limit"),
      run.waitFor("bell", ["bell", ref]).then(() => "bell"),
    ];
    await tools.saw("winner", Promise.race(racers));
    await tools.call("after", rng.shortMs());
    await run.sleep("again", 300);
  });

  const contest = define("contest", {}, async ({ ref }, tools) => {
    const { run } = tools;
    const racers = { limit: run.sleep("limit", 1500), bid: run.waitFor("bid", ["bid", ref], { take: true }) };
    await tools.saw(
      "winner",
      run.race("race", racers).then(({ winner }) => winner),
    );
    await tools.process.work(rng.shortMs());
    await run.sleep("again", 100);
  });

  // The reply is sent only after the question step, which follows work outside any step. If the task is suspended
  // before it asks, it never ends.
  const ask = define("ask", {}, async ({ ref, workMs = 0, hidesWait }, tools) => {
    const waitForReply = () => tools.run.waitFor("reply", ["reply", ref]);
    const reply = hidesWait ? (async () => await waitForReply())() : waitForReply();
    await tools.process.work(workMs);
    await tools.call("question", 0);
    checker.steps.questions.add(ref);
    await reply;
  });

  /** This task is claimed more often than the history keeps claims. With `slots`, it leaves its node for every sleep. */
  const pendulum = define("pendulum", { slots: 4 }, async (_, { run }) => {
    for (let swing = 0; swing < 55; swing++) await run.sleep(`swing ${swing}`, 100);
  });

  // It has no timeout, so a wake-up that is lost leaves it waiting for ever.
  const approve = define("approve", {}, async (_, tools) => {
    await tools.saw("ticket", tools.run.waitFor("ticket", ["ticket", ANY], { take: true }));
    await tools.call("use", rng.shortMs());
  });

  const family = define("family", {}, async ({ ref }, tools) => {
    const { run } = tools;
    const items = [0, 1].map((index) => ({ input: { ref: `${ref}/${index}`, isDoomed: index === 0 } }));
    const children = await tools.saw("children", run.spawnMany("children", flaky, items));
    const cousin = await run.spawn("cousin", note, { ref: `${ref}/cousin` }, { detached: true, delay: 700 });
    const settled = await run.join("join", [...children, cousin]);
    checker.tasks.joined(settled);
    await tools.saw("join", Promise.resolve(settled.map(({ status }) => status)));
  });

  const keyed = define("keyed", { key: (job) => job.key as string, ...KEYED }, async (_, tools) => {
    await tools.call("sync", rng.shortMs());
    if (tools.run.attempt === 1 && rng.chance(0.3))
      throw rng.chance(0.5) ? new RetryAfterError(600) : new Error("Busy.");
  });

  const throttled = define("throttled", { key: (job) => job.key as string, ...THROTTLED }, async () => {});
  const bounded = define("bounded", BOUNDED, (_, tools) => tools.call("grind", 600));
  const refresh = define("refresh", {}, (_, tools) => tools.process.work(rng.shortMs()));
  const tick = define("tick", { cron: "*/3 * * * * *", keep: { done: KEEP_MS } }, (_, tools) =>
    tools.process.work(3 * rng.shortMs()),
  );

  /** The first attempt runs past its timeout, and either ignores its signal or blocks the event loop. */
  const stubborn = define("stubborn", { timeout: TIMEOUT_MS }, async ({ blocksLoop }, tools) => {
    if (tools.run.attempt > 1) return;
    if (blocksLoop) tools.process.blockMainThread(3 * TIMEOUT_MS);
    await tools.process.work(2 * TIMEOUT_MS);
    await tools.run.write("late", sql`insert into ledger values (${tools.run.id}, 'late', ${tools.run.fence})`);
  });

  const ranked = define("ranked", { concurrency: 2 }, (_, tools) => tools.process.work(rng.shortMs()));
  const doomed = () => Promise.reject(new PermanentError("It cannot be done."));
  const deployed = define("deployed", { version: NEW_VERSION, onDead: () => {} }, doomed);
  const deployedBefore = define("deployed", { version: NEW_VERSION - 1 }, doomed);

  /**
   * This task records no step, so only the crash-counting rules can distinguish it from a poison task on the same node.
   */
  const bystander = define("bystander", {}, ({ workMs = 0 }, tools) => tools.process.work(workMs));

  const poison = define("poison", {}, async (_, { process }) => {
    await process.work(rng.between(0, 100));
    trace.note(process.name, "FAULT is killed by its task");
    process.kill();
    await process.work(0);
  });

  const leader = singleton(SINGLETON, async ({ signal, fence, transaction, context }) => {
    const process = context as NodeProcess;
    checker.singletons.started(process, signal, fence);
    // Errors are ignored, so only the signal stops this loop.
    while (!signal.aborted) {
      await process.work(1500);
      await transaction((tx) => tx.sql`insert into ledger values (${SINGLETON}, '', ${fence})`).catch(() => {});
    }
  });

  return {
    tasks: {
      note,
      transfer,
      flaky,
      nap,
      contest,
      ask,
      pendulum,
      approve,
      family,
      keyed,
      throttled,
      bounded,
      refresh,
      tick,
      stubborn,
      ranked,
      deployed,
      bystander,
      poison,
      report: define("report", {}, (_, tools) => tools.process.work(rng.shortMs())),
      ...defineConversationTasks(world, checker),
      ...defineCapacityTasks(world, checker),
    },
    /** What nodes with the old code have instead. */
    oldTasks: { deployed: deployedBefore } as Partial<Record<string, TaskRef<Job>>>,
    leader,
  };
}

export type TaskName = keyof ReturnType<typeof defineApplication>["tasks"];
