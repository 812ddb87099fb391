import assert from "node:assert/strict";
import pg from "pg";
import { realClock } from "../../../dist/base/clock.js";
import { realRandom } from "../../../dist/base/random.js";
import { seededRandom } from "../../../dist/base/seeded-random.js";
import { openDatabase } from "../../../dist/store/open.js";
import { checkAtRest, checkCommit, LIMITS, readState } from "./invariants.mjs";
import { nodeOn } from "./node.mjs";
import { SCENARIOS } from "./scenarios.mjs";
import { interleave, interruptAfter, randomOrder } from "./scheduler.mjs";
import { SteppedDatabase } from "./stepped-database.mjs";

const MAX_OPERATIONS = 3;
/** A write under a stale claim, or the repeat of one, is refused by breaking a constraint or by a cast that fails. */
const REFUSALS = ["23502", "22P02"];
/** The background work of any schedule is done in far fewer rounds. */
const MAX_ROUNDS = 30;

/** Runs schedules in an empty database. A schedule that breaks an invariant throws, with its steps in the message. */
export class Explorer {
  #observer;
  #databases;
  #tables;
  /** For each scenario that has been set up: its claims, and the SQL that restores its rows. */
  #saved = new Map();

  static async open(url) {
    const options = { location: url, tag: "test", migrate: true, role: "node", clock: realClock, random: realRandom };
    const migrated = openDatabase(options);
    await migrated.ready().finally(() => migrated.close());
    const explorer = new Explorer();
    explorer.#observer = new pg.Client(url).on("error", () => {});
    await explorer.#observer.connect();
    explorer.#databases = await Promise.all(Array.from({ length: MAX_OPERATIONS }, () => SteppedDatabase.connect(url)));
    await explorer.#observer.query("create table watchbill.ledger (owner text, fence integer)");
    const { rows } = await explorer.#observer.query("select tablename from pg_tables where schemaname = 'watchbill'");
    explorer.#tables = rows.map(({ tablename }) => tablename);
    await explorer.#save("empty");
    return explorer;
  }

  close() {
    return Promise.all([this.#observer, ...this.#databases.map(({ client }) => client)].map((client) => client.end()));
  }

  /** The seed picks a scenario, two or three of its operations, and the order of their statements. */
  async runSeed(seed) {
    const random = seededRandom(seed);
    const scenario = Object.keys(SCENARIOS)[seed % Object.keys(SCENARIOS).length];
    const names = Object.keys(SCENARIOS[scenario].operations);
    const count = random() < 0.3 ? 2 : MAX_OPERATIONS;
    const chosen = Array.from({ length: count }, () => names.splice(Math.floor(random() * names.length), 1)[0]);
    await this.#run(`seed ${seed}`, scenario, chosen, randomOrder(random));
  }

  /** Interrupts the first operation with the others, after each of its statements in turn. */
  async runEveryInterruption(scenario, ...names) {
    for (let steps = 0; ; steps++) {
      const choose = interruptAfter(steps);
      await this.#run(`interrupted at step ${steps}`, scenario, names, choose);
      if (!choose.hasInterrupted) return;
    }
  }

  async #run(label, scenarioName, names, choose) {
    const scenario = SCENARIOS[scenarioName];
    const observer = this.#observer;
    const claims = await this.#restore(scenarioName);
    const first = await readState(observer);
    let state = first;
    const afterCommit = async () => {
      const before = state;
      state = await readState(observer);
      checkCommit(before, state, first);
    };
    const operations = names.map((name, index) => {
      const database = this.#databases[index];
      const operation = scenario.operations[name] ?? assert.fail(`"${scenarioName}" has no operation "${name}".`);
      return { name, database, run: () => operation(nodeOn(database), claims) };
    });
    const trace = [];
    try {
      for (const error of await interleave(operations, { observer, choose, afterCommit, trace }))
        if (!REFUSALS.includes(error.code)) throw error;
      state = await this.#comeToRest(state);
      checkAtRest(state);
      scenario.checkAtRest?.(state);
    } catch (cause) {
      const summary = `${cause.message.split("\n")[0]} (${label}; ${scenarioName}: ${names.join(" | ")})`;
      throw new Error([summary, ...trace].join("\n  "), { cause });
    }
  }

  /** Does what a healthy node would go on to do, until nothing is left. Tasks with limits are run to their ends. */
  async #comeToRest(state) {
    const node = nodeOn(this.#databases[0]);
    for (let round = 0; round < MAX_ROUNDS; round++) {
      const evicted = state.nodes.filter((lease) => lease.evicted);
      const limited = state.tasks.filter(({ name, ended_at }) => name in LIMITS && ended_at === null);
      const running = limited.filter((task) => task.state === "running");
      let isBusy = evicted.length + state.cascades.length + state.wake_ups.length + running.length > 0;
      for (const { id } of evicted) await node.store.freeEvicted(id);
      for (const { nonce } of state.cascades) await node.store.continueCascade(nonce);
      if (state.wake_ups.length > 0) {
        await this.#observer.query("update watchbill.wake_ups set due_at = 1");
        await node.store.wakeForTuples();
      }
      if (running.length > 0) await node.complete(...running);
      if (limited.some((task) => task.state === "scheduled")) await node.store.wakeDue();
      for (const name of new Set(limited.filter((task) => task.state !== "running").map((task) => task.name))) {
        const { tasks, againInMs } = await node.claimLimited("healthy", name, 5);
        isBusy ||= tasks.length > 0 || againInMs !== undefined;
      }
      if (!isBusy) break;
      state = await readState(this.#observer);
    }
    return state;
  }

  /** Puts the store into a scenario's first state. Copying its rows back is much quicker than setting it up again. */
  async #restore(name) {
    const saved = this.#saved.get(name);
    await this.#observer.query((saved ?? this.#saved.get("empty")).restore);
    if (saved) return saved.claims;
    const node = nodeOn(this.#databases[0]);
    for (const id of ["holder", "a", "b", "c", "healthy"]) await node.join(id);
    const claims = await SCENARIOS[name].setUp(node);
    await this.#save(name, claims);
    return claims;
  }

  async #save(name, claims) {
    const statements = [];
    for (const table of this.#tables.map((each) => `watchbill.${each}`)) {
      const [{ json }] = (await this.#observer.query(`select json_agg(t)::text as json from ${table} t`)).rows;
      statements.push(`delete from ${table}`);
      const rows = json && `json_populate_recordset(null::${table}, ${pg.escapeLiteral(json)})`;
      if (rows) statements.push(`insert into ${table} overriding system value select * from ${rows}`);
    }
    this.#saved.set(name, { claims, restore: statements.join("; ") });
  }
}
