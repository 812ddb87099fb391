import { execFileSync } from "node:child_process";
import { appendFileSync, copyFileSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import pg from "pg";
import { connect } from "watchbill";
import { seededRandom } from "../dist/base/seeded-random.js";
import { findPostgres, startPostgres } from "../test/support/postgres-server.mjs";
import { NETWORK_FAULTS, PROCESS_FAULTS, rounds } from "./faults.mjs";
import { addMachine, buildNetwork, STORE, SUBNET } from "./network.mjs";
import { report } from "./report.mjs";
import { WorkerHandle } from "./worker-handle.mjs";

const WORKERS = 5;
/** A storm leaves one worker alone. */
const STORM_SIZE = WORKERS - 1;
const STORM_MS = 7000;
/** After a shared outage, a node is patient with each peer until it has read a new heartbeat of that peer's. */
const AFTER_OUTAGE_MS = 3000;
const PATIENCE_MS = 90_000;

/** With an `obstacle` to network faults, everything runs on loopback. Says whether the audit passed. */
export async function runChaos(options) {
  const run = new Run(options);
  try {
    await run.setUp();
    return await run.play();
  } finally {
    await run.tearDown();
  }
}

class Run {
  #options;
  #random;
  #server;
  #pool;
  #workers = [];
  /** Rows for the tables of the same names. They wait here because the database is not always up. */
  #observed = { acknowledged: [], step_runs: [], crashes: [], faults: [] };

  constructor(options) {
    this.#options = options;
    this.#random = seededRandom(options.seed);
  }

  #query = async (text, values) => (await this.#pool.query(text, values)).rows;
  #sleep = (ms) => delay(ms, undefined, { signal: this.#options.signal });
  #shuffled = (items) =>
    items
      .map((item) => ({ item, place: this.#random() }))
      .sort((a, b) => a.place - b.place)
      .map(({ item }) => item);

  async setUp() {
    const { folder, obstacle } = this.#options;
    if (!obstacle) await buildNetwork();
    const host = obstacle ? "127.0.0.1" : STORE;
    const server = await startPostgres({
      listen_addresses: obstacle ? host : `127.0.0.1,${host}`,
      max_wal_size: "128MB",
    });
    this.#server = server;
    this.#pool = new pg.Pool({ connectionString: server.url }).on("error", () => {});
    if (!obstacle) appendFileSync(join(server.folder, "data", "pg_hba.conf"), `host all all ${SUBNET} trust\n`);
    await this.#query("select pg_reload_conf()");
    // A client's first call makes the store's tables, which the bank's triggers need.
    const client = connect({ store: server.url });
    await client.counts().finally(() => client.stop());
    await this.#pool.query(readFileSync(new URL("bank.sql", import.meta.url), "utf8"));
    const store = server.url.replace("127.0.0.1", host);
    for (let index = 0; index < WORKERS; index++) {
      const name = `worker${index + 1}`;
      const machine = obstacle ? undefined : await addMachine(name, index);
      this.#workers.push(new WorkerHandle({ name, machine, store, folder, observed: this.#observed }));
    }
    await Promise.all(this.#workers.map((worker) => worker.start()));
  }

  async play() {
    const { minutes, seed, obstacle, signal, folder } = this.#options;
    console.log(`Seed ${seed}, ${WORKERS} workers, ${minutes > 0 ? `${minutes} minutes` : "every fault once"}.`);
    if (obstacle) console.log(`Left out, as ${obstacle}: ${NETWORK_FAULTS.map(({ name }) => name).join("; ")}.`);
    const faults = obstacle ? PROCESS_FAULTS : [...PROCESS_FAULTS, ...NETWORK_FAULTS];
    const endAt = performance.now() + minutes * 60_000;
    const plan = { stormSize: STORM_SIZE, shuffled: this.#shuffled, hasTime: () => performance.now() < endAt };
    let hasRecovered = true;
    try {
      let nodes = await this.#untilWhole();
      for (const round of rounds(faults, plan)) nodes = await this.#strike(round, nodes);
      await this.#drain();
    } catch (error) {
      signal?.throwIfAborted();
      console.error(error);
      hasRecovered = false;
    }
    for (const [table, rows] of Object.entries(this.#observed)) {
      const load = `insert into ${table} select * from json_populate_recordset(null::${table}, $1)`;
      await this.#query(load, [JSON.stringify(rows)]);
    }
    if ((await report(this.#query)) && hasRecovered) return true;
    execFileSync(join(findPostgres(), "pg_dump"), ["--file", join(folder, "dump.sql"), this.#server.url]);
    copyFileSync(join(this.#server.folder, "log"), join(folder, "postgres.log"));
    return false;
  }

  /** `nodes` has each worker's node id. Gives the same once the fleet has recovered. */
  async #strike(faults, nodes) {
    const alone = faults.length === 1;
    const candidates = this.#shuffled(this.#workers);
    const victims = alone
      ? [await this.#until("a worker held a long task", () => this.#busy(candidates, nodes))]
      : candidates;
    const strikes = faults.map((fault, index) => ({
      fault,
      worker: victims[index],
      waitMs: alone ? 0 : this.#random() * 1000,
      durationMs: alone ? fault.seconds * 1000 : Math.min(fault.seconds * 1000, STORM_MS),
    }));
    const described = strikes.map(({ fault, worker }) => `${worker.name} ${fault.name}`);
    console.log(`${new Date().toISOString().slice(11, 19)}  ${described.join("; ")}`);
    // All settle first, so that none is still starting something when the run is torn down.
    const outcomes = await Promise.allSettled(
      strikes.map(async ({ fault, worker, waitMs, durationMs }) => {
        await this.#sleep(waitMs);
        if (fault.prepare) await Promise.race([fault.prepare(worker), this.#sleep(PATIENCE_MS)]);
        const began = new Date();
        const heal = await fault.inflict(worker, { durationMs, random: this.#random, server: this.#server });
        await this.#sleep(durationMs);
        await heal();
        const { name, keeps, movesWithinS } = fault;
        return { name, node: nodes.get(worker), alone, keeps, moves_within_s: movesWithinS, began };
      }),
    );
    const failure = outcomes.find(({ status }) => status === "rejected");
    if (failure) throw failure.reason;
    const recovered = await this.#untilWhole();
    if (faults.some(({ isShared }) => isShared)) await this.#sleep(AFTER_OUTAGE_MS);
    this.#observed.faults.push(...outcomes.map(({ value }) => ({ ...value, settled: new Date() })));
    return recovered;
  }

  /** The first of the workers that holds a task with some seconds still to run. */
  async #busy(workers, nodes) {
    const holders = await this.#query(`
      select owner from watchbill.tasks t where name = 'escrow' and state = 'running'
        and (select count(*) from watchbill.steps where task = t.seq) < 11`);
    return workers.find((worker) => holders.some(({ owner }) => owner === nodes.get(worker)));
  }

  /** Until every worker has a lease that it has just renewed, nobody else has one, and gossip shows all to all. */
  #untilWhole() {
    return this.#until("the fleet was whole", async () => {
      if (this.#observed.crashes.length > 0) throw new Error("A worker crashed.");
      const statuses = await Promise.all(this.#workers.map((worker) => worker.ask("status")));
      const leases = await this.#query(`
        select id, evicted is null and heartbeat > 1 and to_timestamp(heartbeat_at / 1000.0) > now() - interval '1.2 s' as is_fresh
        from watchbill.nodes`);
      const isWell = (status) =>
        status?.alive === WORKERS && leases.some((lease) => lease.id === status.id && lease.is_fresh);
      if (leases.length !== WORKERS || !statuses.every(isWell)) return undefined;
      return new Map(this.#workers.map((worker, index) => [worker, statuses[index].id]));
    });
  }

  async #drain() {
    await Promise.all(this.#workers.map((worker) => worker.ask("closeTill")));
    const unfinished = () => this.#query("select from watchbill.tasks where ended_at is null limit 1");
    await this.#until("all tasks had ended", async () => (await unfinished()).length === 0);
    await Promise.all(this.#workers.map((worker) => worker.stop()));
  }

  async #until(what, check) {
    for (const giveUpAt = performance.now() + PATIENCE_MS; performance.now() < giveUpAt; await this.#sleep(200)) {
      const found = await check();
      if (found) return found;
    }
    throw new Error(`${PATIENCE_MS / 1000} s went by before ${what}.`);
  }

  async tearDown() {
    await Promise.all(this.#workers.map((worker) => worker.kill()));
    await this.#pool?.end();
    await this.#server?.remove();
  }
}
