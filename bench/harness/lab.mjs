import { findPostgres, startPostgres } from "../../test/support/postgres-server.mjs";
import { Child } from "./child.mjs";
import { postgresStore, redisStore, sqliteStore } from "./stores.mjs";

/** Makes stores and processes, and removes them all when it is closed. A section has one, and so has each run in it. */
export class Lab {
  #options;
  #shared;
  #cleanups = [];
  #closed = Promise.resolve();

  constructor(options, shared = { section: this, fixtures: new Map() }) {
    this.#options = options;
    this.#shared = shared;
  }

  /** Gives `use` a lab of its own, which is closed afterwards. */
  async run(use) {
    const lab = new Lab(this.#options, this.#shared);
    this.#cleanups.push(() => lab.close());
    try {
      return await use(lab);
    } finally {
      await lab.close();
    }
  }

  /** A count or a duration, scaled by `--scale`. */
  scaled(size) {
    return Math.ceil(size * this.#options.scale);
  }

  postgres() {
    return this.#once("PostgreSQL", async (section) => {
      if (!findPostgres()) throw new Error("Install PostgreSQL 15 or later: apt-get install postgresql");
      return section.#keep(await startPostgres(this.#options.postgres));
    });
  }

  async store(kind, original) {
    if (kind === "postgres") return this.#keep(await postgresStore(await this.postgres(), original));
    return this.#keep(kind === "redis" ? await redisStore(original) : sqliteStore(original));
  }

  /** A fresh copy of a store that `fill` loads once for the whole section. */
  async copyOf(name, kind, fill) {
    const original = await this.#once(`${name} on ${kind}`, async (section) => {
      const store = await section.store(kind);
      await section.run((lab) => fill(store, lab));
      await store.settle();
      return store;
    });
    return this.store(kind, original);
  }

  child(name) {
    const { profile } = this.#options;
    const child = new Child(name, profile ? ["--cpu-prof", `--cpu-prof-dir=${profile}/${name}`] : []);
    this.#cleanups.push(async () => {
      if (profile) await child.exit();
      await child.kill();
    });
    return child;
  }

  /** A process that can enqueue for `entry`'s contestant. It has made the contestant's tables. */
  async producer(entry, store) {
    const producer = this.child("producer");
    await producer.call("open", entry, await this.#addressOf(store, entry));
    return producer;
  }

  /** A process that has loaded `entry`'s contestant, and works once it is told to `start`. */
  async worker(entry, store) {
    const worker = this.child("worker");
    await worker.call("load", entry, await this.#addressOf(store, entry));
    return worker;
  }

  async #addressOf({ kind, location }, { roundTripMs }) {
    return {
      kind,
      location: roundTripMs ? await this.child("distance").call("start", location, roundTripMs) : location,
    };
  }

  /** Ctrl-C may call this while it is under way. */
  close() {
    this.#closed = this.#closed.then(async () => {
      while (this.#cleanups.length > 0) await this.#cleanups.pop()().catch(console.error);
    });
    return this.#closed;
  }

  #keep(thing) {
    this.#cleanups.push(async () => thing.remove());
    return thing;
  }

  #once(name, make) {
    const { fixtures, section } = this.#shared;
    if (!fixtures.has(name)) fixtures.set(name, make(section));
    return fixtures.get(name);
  }
}
