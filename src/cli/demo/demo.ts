import { fileURLToPath } from "node:url";
import { sleep } from "../../base/clock.js";
import { formatDuration } from "../../base/duration.js";
import { randomText } from "../../base/random.js";
import { readFleet, unfinished } from "../connection/fleet.js";
import { WorkerPool } from "../run/pool.js";
import type { Session } from "../connection/store.js";
import { formatCount, paint, plural } from "../output/text.js";
import { type Audit, Ledger } from "./ledger.js";
import { fulfil, options } from "./orders.js";
import { type Fault, injectFaults, type Takeover } from "./fault-injector.js";
import type { Screen, WorkerView } from "./screen.js";

export interface DemoParts extends Session {
  /** The store's whole location, which may hold a password. */
  readonly location: string;
  readonly orders: number;
  readonly screen: Screen;
}

export interface DemoResult extends Audit {
  readonly demo: string;
  readonly orders: number;
  readonly strikes: readonly Fault[];
  readonly takeovers: readonly Takeover[];
}

export const WORKERS = 3;
const STEPS = 3;
/** How long the orders would take if no worker failed. Their latency is set to fit. */
const WORK_MS = 8000;
const LONGEST_LATENCY_MS = 250;
/** Without a limit on faults, the demo would take minutes on a slow machine. */
const MAX_FAULTS = 8;
const FRAME_MS = 100;
/** With no order shipped for this long, the rest are given up for lost. */
const STALLED_MS = 30_000;

/** One run of the demo, from placing the orders to auditing the ledger. */
export class Demo {
  readonly #parts: DemoParts;
  readonly #id: string;
  readonly #ledger: Ledger;
  readonly #pool: WorkerPool;
  readonly #faults: Fault[] = [];
  readonly #takeovers: Takeover[] = [];
  #left: number;

  constructor(parts: DemoParts) {
    this.#parts = parts;
    this.#left = parts.orders;
    this.#id = randomText(parts.access.random, 8);
    this.#ledger = new Ledger(parts.location, this.#id);
    const file = fileURLToPath(new URL("./orders.js", import.meta.url));
    this.#pool = new WorkerPool({ paths: [file], store: parts.location, workers: WORKERS, graceMs: 0 });
  }

  /** Rejects with the signal's reason if it aborts. */
  async run(signal: AbortSignal): Promise<DemoResult> {
    const { client, orders, screen } = this.#parts;
    try {
      await this.#ledger.create();
      await this.#work(signal).finally(async () => {
        screen.closePanel();
        await this.#stopWorkers();
        // In a user's store, orders that were left over would wait for ever.
        await client.cancelMany({ name: fulfil });
      });
      const audit = await this.#ledger.audit(orders);
      return { demo: this.#id, orders, ...audit, strikes: this.#faults, takeovers: this.#takeovers };
    } finally {
      await this.#ledger.close();
    }
  }

  async #work(signal: AbortSignal): Promise<void> {
    const { access, orders, screen } = this.#parts;
    const pool = this.#pool;
    await pool.start();
    signal.throwIfAborted();
    screen.event(`${WORKERS} workers are ready`);
    pool.events.on("lost", ({ id, pid }) => {
      if (this.#isFrozen(pid)) screen.event(paint("dim", `${id} gave no sign of life, so its supervisor killed it`));
    });
    const firstId = await this.#placeOrders();
    const over = new AbortController();
    const onFault = (fault: Fault): void => {
      this.#faults.push(fault);
      const what = fault.blow === "SIGKILL" ? paint("red", "killed") : paint("cyan", "froze");
      screen.event(`${what} ${fault.worker} ${paint("dim", `(${fault.blow} to pid ${fault.pid})`)}`);
    };
    const onTakeover = (takeover: Takeover): void => {
      this.#takeovers.push(takeover);
      const delay = paint("bold", formatDuration(takeover.delayMs));
      const moved = plural(takeover.orders, "order");
      screen.event(`${paint("green", "takeover")} of its ${moved}: running again ${delay} after the signal`);
    };
    // Killing every worker that takes the last few orders would get them treated as poison tasks.
    const mayInject = (): boolean => this.#left > orders / 10 && this.#faults.length < MAX_FAULTS;
    const injector = injectFaults(
      { pool, access, ledger: this.#ledger, firstId, mayInject, onFault, onTakeover },
      over.signal,
    );
    const watcher = this.#watch(AbortSignal.any([signal, over.signal]));
    try {
      await Promise.race([watcher, injector, pool.failed]);
    } finally {
      over.abort();
      await Promise.allSettled([watcher, injector]);
    }
  }

  /** Enqueues the orders, and returns the id of the first. */
  async #placeOrders(): Promise<string> {
    const { client, orders, screen } = this.#parts;
    const demo = this.#id;
    const latencyMs = Math.min(LONGEST_LATENCY_MS, (WORK_MS * WORKERS * options.slots) / (orders * STEPS));
    const items = Array.from({ length: orders }, (_, index) => ({
      id: `demo-${demo}-${index + 1}`,
      input: { demo, number: index + 1, latencyMs: Math.round(latencyMs) },
    }));
    await client.enqueueMany(fulfil, items);
    screen.event(`${plural(orders, "order")} placed`);
    return `demo-${demo}-1`;
  }

  /** Draws the progress until every order has ended. */
  async #watch(signal: AbortSignal): Promise<void> {
    const { client, access, orders, screen } = this.#parts;
    const { clock } = access;
    let progressAt = clock.now();
    while (this.#left > 0 && clock.now() - progressAt < STALLED_MS) {
      const [counts, workers] = await Promise.all([client.counts({ name: fulfil }), this.#viewWorkers()]);
      if (unfinished(counts) < this.#left) progressAt = clock.now();
      this.#left = unfinished(counts);
      screen.show({ shipped: Math.max(0, orders - this.#left), orders, workers });
      await sleep(clock, FRAME_MS, signal);
    }
    screen.event(
      this.#left === 0 ? "every order has ended" : `gave up waiting for the last ${formatCount(this.#left)}`,
    );
  }

  async #viewWorkers(): Promise<WorkerView[]> {
    const { nodes } = await readFleet(this.#parts.access);
    return this.#pool.workers().map(({ id, pid, state }) => ({
      id,
      state: state !== "running" ? "starting" : this.#isFrozen(pid) ? "frozen" : "running",
      orders: nodes.find((node) => node.pid === pid)?.running ?? 0,
    }));
  }

  #isFrozen(pid: number | undefined): boolean {
    return this.#faults.some((fault) => fault.pid === pid && fault.blow === "SIGSTOP");
  }

  /** A frozen worker is woken, so that it can give up its lease like the others. */
  async #stopWorkers(): Promise<void> {
    for (const { pid, state } of this.#pool.workers()) {
      if (state === "running" && this.#isFrozen(pid)) process.kill(pid as number, "SIGCONT");
    }
    await this.#pool.stop();
  }
}
