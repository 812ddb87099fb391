import { CancelToken } from "../base/cancel-token.js";
import { type Duration, toMs } from "../base/duration.js";
import { silentLogger } from "../base/logger.js";
import { checkOptions, invalidOption, label, type OptionRules } from "../base/options.js";
import { seededRandom } from "../base/seeded-random.js";
import { RunningNode } from "../node/running-node.js";
import type { Node, StartOptions } from "../node/options.js";
import { hasEnded } from "../store/contract.js";
import { sql, toQuery } from "../store/statements.js";
import { createStore } from "../store/store.js";
import type { AfterStep, ObservedAttempt } from "../execution/test-hooks.js";
import type { Client, ResultOptions } from "../client/types.js";
import type { TaskRef } from "../definitions/task-ref.js";
import type { Transaction } from "../definitions/transaction.js";
import { FakeHeartbeatThread } from "./fake-heartbeat-thread.js";
import { openTestStore } from "./open-test-store.js";
import { Replays } from "./replays.js";
import { TestClock } from "./test-clock.js";
import { ClockDriver } from "./clock-driver.js";

export interface TestNodeOptions extends Pick<StartOptions, "tasks" | "context" | "middleware" | "slots"> {
  /** A PostgreSQL database, in which the node gets schemas of its own until `stop()`. Default: SQLite in memory. */
  store?: StartOptions["store"];
  /** What the store's clock says at first. Default: the real time. */
  now?: Date | string | number;
  /** Whether a handler is run again from its top after each step that it records. Default: true. */
  replay?: boolean;
  /** The real time that a running handler gets before it is taken to hang, and simulated time moves on. Default: 3 s. */
  patience?: Duration;
  /** Default: none. */
  logger?: StartOptions["logger"];
}

/** Its `result` lets as much simulated time pass as the task needs. */
export interface TestNode extends Client, Pick<Node, "on" | "drain"> {
  /**
   * Lets simulated time pass. Everything that falls due meanwhile happens, in order.
   *
   * @example
   * ```ts
   * import { task } from "watchbill";
   * import { testNode } from "watchbill/testing";
   *
   * const node = await testNode({ tasks: [task("report", { cron: "0 6 * * *" }, () => {})] });
   * await node.advance("2d");
   * console.log((await node.counts()).done); // 2
   * ```
   */
  advance(duration: Duration): Promise<void>;
  /**
   * Resolves once nothing is left to do without time passing.
   *
   * @example
   * ```ts
   * import { task } from "watchbill";
   * import { testNode } from "watchbill/testing";
   *
   * const job = task("job", () => {});
   * const node = await testNode({ tasks: [job] });
   * await node.enqueue(job);
   * await node.runUntilIdle();
   * ```
   */
  runUntilIdle(): Promise<void>;
  /**
   * Crashes the node the next time that a step of this name is recorded. A new node takes over.
   *
   * @example
   * ```ts
   * import { task } from "watchbill";
   * import { testNode } from "watchbill/testing";
   *
   * const pay = task("pay", (_, run) => run.step("charge", () => "receipt"));
   * const node = await testNode({ tasks: [pay] });
   * node.crashAfter("charge");
   * await node.result((await node.enqueue(pay)).id);
   * ```
   */
  crashAfter(step: string): void;
  /**
   * Returns the simulated time.
   *
   * @example
   * ```ts
   * import { testNode } from "watchbill/testing";
   *
   * const node = await testNode({ now: "2030-01-01T09:00Z" });
   * await node.advance("1h");
   * console.log(node.now().toISOString()); // 2030-01-01T10:00:00.000Z
   * ```
   */
  now(): Date;
  /**
   * Runs one statement on the store's database, where handlers' transactions find your own tables.
   *
   * @example
   * ```ts
   * import { testNode } from "watchbill/testing";
   *
   * const node = await testNode();
   * await node.sql`create table ledger (cents integer)`;
   * ```
   */
  readonly sql: Transaction["sql"];
}

const OPTIONS: OptionRules<TestNodeOptions> = {
  tasks: "value",
  context: "value",
  middleware: "value",
  slots: "value",
  store: "value",
  now: "value",
  replay: "boolean",
  patience: "value",
  logger: "value",
};

/**
 * Starts a node on simulated time. On SQLite in memory, the default, it holds nothing open. On PostgreSQL it must be
 * stopped. It rejects with `INVALID_OPTION` for a bad option.
 *
 * @example
 * ```ts
 * import { task } from "watchbill";
 * import { testNode } from "watchbill/testing";
 *
 * const remind = task("remind", async (_, run) => {
 *   await run.sleep("wait", "3d");
 *   return "sent";
 * });
 * const node = await testNode({ tasks: [remind] });
 * const { id } = await node.enqueue(remind);
 * console.log(await node.result(remind, id)); // "sent", without waiting three days
 * ```
 */
export async function testNode(options: TestNodeOptions = {}): Promise<TestNode> {
  checkOptions("testNode", options, OPTIONS);
  const { now = Date.now(), replay = true, patience = "3s", tasks = [], store: location, ...rest } = options;
  const epochMs = new Date(now).getTime();
  if (Number.isNaN(epochMs)) throw invalidOption("now", now, 'a Date, or text such as "2030-01-01T09:00Z"');
  const patienceMs = toMs(patience, "patience");
  const clock = new TestClock(epochMs);
  const database = await openTestStore(location, clock);
  const store = createStore(database, clock);
  const heartbeat = new FakeHeartbeatThread(store, clock);
  const replays = new Replays();
  const crashes: string[] = [];
  const logger = options.logger || silentLogger;

  function afterStep(attempt: ObservedAttempt, step: string): AfterStep {
    if (!attempt.isOpen || !crashes.includes(step)) return replays.restart(attempt, step) ? "replay" : "continue";
    crashes.splice(crashes.indexOf(step), 1);
    for (const held of running.parts.worker.slots.attempts) held.discard();
    void heartbeat.crash();
    return "halt";
  }

  const running = await RunningNode.start(
    { ...rest, tasks: replay ? replays.wrap(tasks) : tasks, gossip: false },
    {
      store,
      clock,
      random: seededRandom(1),
      logger,
      handlerLogger: logger,
      tag: "test",
      testHooks: { afterStep },
      heartbeatChild: (config) => ({ run: (context) => heartbeat.run(config, context) }),
    },
  ).catch(async (error) => {
    await database.close();
    throw error;
  });
  const time = new ClockDriver(running, clock, patienceMs);
  await time.advance(0);

  async function result(...args: [string, ResultOptions?] | [TaskRef, string, ResultOptions?]): Promise<unknown> {
    const [id, { timeout } = {}] = (typeof args[0] === "string" ? args : args.slice(1)) as [string, ResultOptions?];
    const ask = (): Promise<unknown> => (running.node.result as typeof result)(...args);
    const deadlineMs = timeout === undefined ? Infinity : clock.now() + Math.ceil(toMs(timeout, "timeout"));
    let isAnswered = false;
    const answer = ask().finally(() => (isAnswered = true));
    // A handler that hangs in a transaction would hold the read up, and with it the time that its timeout needs.
    const isOver = async (): Promise<boolean> =>
      isAnswered || (running.parts.worker.slots.held === 0 && (await store.readStates([id])).every(hasEnded));
    // With many callers the next poll is delayed, and simulated time has now stopped. A new call reads at once.
    const afterEnd = time
      .advanceUntil(isOver, deadlineMs)
      .then(() => (isAnswered || clock.now() >= deadlineMs ? answer : ask()));
    return Promise.race([answer, afterEnd]);
  }

  const { id: _id, cluster: _cluster, ...client } = running.node;
  return {
    ...client,
    get: (id) => heartbeat.beat().then(() => client.get(id)),
    result: result as Client["result"],
    advance: async (duration) => time.advance(Math.ceil(toMs(duration, "duration"))),
    runUntilIdle: () => time.advance(0),
    crashAfter: (step) => void crashes.push(label("step", step)),
    now: () => new Date(clock.wallNow()),
    async sql<Row>(strings: TemplateStringsArray, ...values: unknown[]) {
      const query = toQuery(sql(strings, ...values));
      database.refuseBypass();
      const rows = await database.transaction({
        cancelToken: new CancelToken(),
        timeoutMs: undefined,
        body: (transaction) => transaction.query(query),
        // oxlint-disable-next-line require-yield -- there is no task to fence, and no step to record
        *fenceAndRecord(value) {
          return value;
        },
      });
      return rows as Row[];
    },
    async drain() {
      await time.advance(0);
      for (let before = -1; before !== running.parts.idleDetector.attempts; await time.advance(0)) {
        before = running.parts.idleDetector.attempts;
        running.parts.worker.claimer.flushBatches();
      }
      await running.stop({ grace: 0 });
      return running.parts.idleDetector.result;
    },
    stop: () => running.stop({ grace: 0 }),
  };
}
