import { sleep } from "../../base/clock.js";
import { hasCode } from "../../base/errors.js";
import type { StartOptions } from "../../node/options.js";
import { ANY } from "../../definitions/tuple.js";
import { StoreAccess } from "../../store/access.js";
import { createStore } from "../../store/store.js";
import { createClient } from "../../client/client.js";
import type { Client } from "../../client/types.js";
import { Producer } from "../../client/producer.js";
import { Requests } from "../../client/requests.js";
import type { ItemOptions } from "../../definitions/enqueue-options.js";
import type { Checker } from "./checker/checker.js";
import { StoreLink } from "./store-link.js";
import { defineApplication, type TaskName } from "./tasks.js";
import type { Job } from "./workload-settings.js";
import type { World } from "./world.js";

const CLIENT_PID = 0;

export interface Scenario {
  /** The tasks that the nodes must serve for it. */
  readonly needs: readonly TaskName[];
  readonly play: (users: Users) => Promise<unknown>;
}

export const repeat = (count: number, act: (index: number) => Promise<unknown>): Promise<unknown> =>
  Promise.all(Array.from({ length: count }, (_, index) => act(index)));

/** The fleet's simulated users. They call any node, or a plain client that knows tasks only by name. */
export class Users {
  readonly rng: World["rng"];
  readonly checker: Checker;
  readonly nodeOptions: StartOptions;
  /** For a node that has the code from before a deploy. */
  readonly oldNodeOptions: StartOptions;
  readonly #world: World;
  readonly #client: Client;
  readonly #scenarios: readonly Scenario[];
  readonly #periodMs: number;
  #refs = 0;

  constructor(world: World, checker: Checker, scenarios: readonly Scenario[], periodMs: number) {
    const { rng, clock } = world;
    this.rng = rng;
    this.checker = checker;
    this.#world = world;
    this.#periodMs = periodMs;
    this.#scenarios = scenarios;
    const { tasks, oldTasks, leader } = defineApplication(world, checker);
    this.nodeOptions = {
      tasks: scenarios.flatMap(({ needs }) => needs.map((name) => tasks[name])),
      singletons: rng.chance(0.35) ? [leader] : [],
    };
    const names = scenarios.flatMap(({ needs }) => needs);
    this.oldNodeOptions = { ...this.nodeOptions, tasks: names.map((name) => oldTasks[name] ?? tasks[name]) };
    const parts = { clock, random: rng.random };
    const access = new StoreAccess({
      ...parts,
      store: createStore(
        new StoreLink(world, { machine: world.newMachine("client"), pid: CLIENT_PID, clock, faultRateFactor: 2 }),
        clock,
      ),
    });
    this.#client = createClient(access, new Producer(access, new Requests(parts, new Map())));
  }

  /** Plays all scenarios, and resolves when they have finished. */
  async play(): Promise<void> {
    await Promise.all(this.#scenarios.map(({ play }) => play(this)));
  }

  wait(durationMs: number): Promise<void> {
    return sleep(this.#world.clock, durationMs);
  }

  waitRandomTime(): Promise<void> {
    return this.wait(this.rng.random() * this.#periodMs);
  }

  newRef(name: string): string {
    return `${name}-${++this.#refs}`;
  }

  /** Enqueues one task, either with an explicit id, possibly twice, or with a generated id. */
  async submit(name: TaskName, fields: Omit<Job, "ref">, placement: ItemOptions = {}): Promise<string> {
    await this.waitRandomTime();
    const job = { ref: this.newRef(name), ...fields };
    const options = {
      ...(this.rng.chance(0.7) && { id: job.ref }),
      ...(this.rng.chance(0.2) && { delay: 1000 }),
      ...placement,
    };
    await repeat(options.id && this.rng.chance(0.3) ? 2 : 1, () => this.enqueue(name, job, options));
    return job.ref;
  }

  async submitMany(name: TaskName, count: number, fields: () => Omit<Job, "ref">): Promise<void> {
    await this.waitRandomTime();
    await this.enqueueMany(name, count, fields);
  }

  async enqueueMany(name: TaskName, count: number, fields: () => Omit<Job, "ref">): Promise<void> {
    const items = Array.from({ length: count }, () => ({ input: { ref: this.newRef(name), ...fields() } }));
    const enqueued = await this.attempt((client) => client.enqueueMany(name, items));
    enqueued?.forEach((each, index) => this.checker.tasks.acknowledged(each, items[index]?.input as Job));
  }

  async enqueue(name: TaskName, job: Job, options: ItemOptions = {}): Promise<void> {
    const enqueued = await this.attempt((client) => client.enqueue(name, job, options));
    if (enqueued) this.checker.tasks.acknowledged(enqueued, job);
  }

  async collectCoin(): Promise<void> {
    await this.attempt(async (client, wait) => {
      const hold = this.rng.chance(0.4) || client === this.#client ? { hold: 1200 } : {};
      const loan = await client.space().take(["coin", ANY], { timeout: 0, ...hold });
      if (!loan) return;
      await wait(this.rng.between(0, 1500));
      const isKept = this.rng.chance(0.75);
      // A loan with no deadline never expires, so its holder must retry until it has ended the loan.
      while (!(await (isKept ? loan.ack() : loan.release()).then(() => true, unlessUnavailable))) await wait(500);
      if (isKept) this.checker.tuples.collected(loan.tuple);
    });
    await this.wait(1000);
  }

  /**
   * Makes one call through a random client. Returns `undefined` after an expected error, or if the calling process
   * crashes.
   */
  attempt<Result>(
    call: (client: Client, wait: (ms: number) => Promise<void>) => Promise<Result>,
  ): Promise<Result | undefined> {
    const { clock, running, trace } = this.#world;
    const process = this.rng.chance(0.3) ? undefined : this.rng.pick(running);
    const ownClock = process?.main.clock ?? clock;
    return new Promise((resolve) => {
      const forget = process?.onCrash(() => resolve(undefined));
      const failed = (error: unknown): undefined => {
        if (hasCode(error, "STORE_UNAVAILABLE", "STOPPED", "QUEUE_FULL", "LEASE_LOST"))
          trace.note("users", `are told ${error.code}`);
        else trace.fail("host", `A client's call threw ${String(error)}`);
      };
      ownClock.defer(() => {
        void call(process?.node ?? this.#client, (ms) => sleep(ownClock, ms))
          .catch(failed)
          .then(resolve)
          .finally(forget);
      });
    });
  }

  async retryUntilDone(call: (client: Client) => Promise<void>): Promise<void> {
    while (!(await this.attempt((client) => call(client).then(() => true)))) await this.wait(500);
  }
}

const unlessUnavailable = (error: unknown): false | Promise<never> =>
  hasCode(error, "STORE_UNAVAILABLE") ? false : Promise.reject(error);
