import { sleep } from "../../base/clock.js";
import type { StoreAccess } from "../../store/access.js";
import { readFleet } from "../fleet.js";
import type { WorkerPool } from "../run/pool.js";
import type { Books } from "./books.js";

export type Blow = "SIGKILL" | "SIGSTOP";

export interface Strike {
  readonly worker: string;
  readonly pid: number;
  readonly blow: Blow;
}

export interface Takeover extends Strike {
  readonly orders: number;
  /** From the signal until the first of its orders started on another worker. */
  readonly delayMs: number;
}

export interface SaboteurParts {
  readonly pool: WorkerPool;
  readonly access: StoreAccess;
  readonly books: Books;
  readonly firstId: string;
  readonly mayStrike: () => boolean;
  readonly onStrike: (strike: Strike) => void;
  readonly onTakeover: (takeover: Takeover) => void;
}

const LOOK_MS = 50;
const CALM_MS = { least: 400, most: 900 } as const;

/** Kills and freezes workers, one at a time so that each takeover can be timed. It rejects once `signal` aborts. */
export async function sabotage(parts: SaboteurParts, signal: AbortSignal): Promise<never> {
  const { pool, access, books } = parts;
  const { clock, random } = access;
  const blows = dealBlows(random);

  async function until<Found>(look: () => Promise<Found | false | undefined>): Promise<Found> {
    for (;;) {
      const found = await look();
      if (found) return found;
      await sleep(clock, LOOK_MS, signal);
    }
  }

  /** Only a process that the pool started is ever signalled, whoever else has a lease in this store. */
  async function chooseVictim() {
    const { now, nodes } = await readFleet(access);
    const workers = pool.workers();
    if (!parts.mayStrike() || workers.some(({ state }) => state !== "running")) return undefined;
    const busy = workers.flatMap(({ id, pid }) => {
      const lease = nodes.find((node) => node.pid === pid && node.evicted === null && node.running > 0);
      return lease ? [{ worker: id, pid: lease.pid, node: lease.id, struckAt: now }] : [];
    });
    return busy[Math.floor(random() * busy.length)];
  }

  for (;;) {
    await sleep(clock, CALM_MS.least + random() * (CALM_MS.most - CALM_MS.least), signal);
    const { worker, pid, node, struckAt } = await until(chooseVictim);
    const strike = { worker, pid, blow: blows.next().value };
    process.kill(pid, strike.blow);
    parts.onStrike(strike);

    await until(async () => (await readFleet(access)).nodes.every(({ id }) => id !== node));
    const { orders, resumedAt } = await until(async () => {
      const moved = await books.movedFrom(node, parts.firstId);
      return (moved.orders === 0 || moved.resumedAt !== null) && moved;
    });
    if (resumedAt !== null) parts.onTakeover({ ...strike, orders, delayMs: resumedAt - struckAt });
  }
}

/** Each hand of four has one freeze, so that every run shows both kinds, and opens with the quicker. */
function* dealBlows(random: () => number): Generator<Blow, never> {
  for (;;) {
    const freezeAt = 1 + Math.floor(random() * 2);
    for (let place = 0; place < 4; place++) yield place === freezeAt ? "SIGSTOP" : "SIGKILL";
  }
}
