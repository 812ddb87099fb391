import { startPgBouncer } from "../../test/outages/pgbouncer.mjs";
import { startRelay } from "../../test/outages/relay.mjs";
import { onBothStores, ourCases } from "../harness/cases.mjs";
import { INTERRUPTION_COLUMNS, interrupt, SIGNALS } from "../harness/interruption.mjs";

export const about = "One of three nodes is killed, frozen or cut off from the store in the middle of a task";

const LIMITS_MS = {
  gossip: { SIGKILL: 250, SIGSTOP: 3000 },
  "no-gossip": { SIGKILL: 2000, SIGSTOP: 12_000 },
};

/** Cases on PostgreSQL in which each worker has its own way to the store. */
const ROUTES = {
  "cut-from-store": {
    signal: "black hole",
    atMost: 5000,
    async start(entry, lab, store, cleanUp) {
      const relay = await startRelay(store.location);
      cleanUp(() => relay.stop());
      const worker = await lab.worker(entry, { ...store, location: relay.location });
      return { call: (...request) => worker.call(...request), signal: () => relay.blackHole() };
    },
  },
  "pooler-and-direct": {
    signal: "SIGKILL",
    atMost: 1000,
    async start(entry, lab, store, cleanUp) {
      const pooler = await startPgBouncer(store.location);
      cleanUp(() => pooler.stop());
      const settings = { ...entry.settings, directStore: store.location };
      const worker = await lab.worker({ ...entry, settings }, { ...store, location: pooler.through(store.location) });
      return {
        async call(method) {
          const result = await worker.call(method);
          // As if it ran on another machine, where no peer can look its process up.
          if (method === "startHolding") await store.query("update watchbill.nodes set machine = null");
          return result;
        },
        signal: (signal) => worker.signal(signal),
      };
    },
  },
};

// The longest waits begin first.
export const cases = [
  ...SIGNALS.flatMap((signal) =>
    ourCases({ variant: ["no-gossip", "gossip"] }).map((entry) => ({
      ...entry,
      signal,
      settings: { gossip: entry.variant === "gossip" },
    })),
  ),
  ...Object.entries(ROUTES).map(([variant, { signal }]) => ({
    contestant: "watchbill",
    store: "postgres",
    variant,
    signal,
  })),
].map((entry) => ({ ...entry, mostlyWaits: true }));

export const columns = INTERRUPTION_COLUMNS;

const FLEET = { fleetSize: 3, patienceMs: 30_000 };

export async function measure(entry, lab) {
  const route = ROUTES[entry.variant];
  if (!route) return interrupt(entry, lab, FLEET);
  const cleanUps = [];
  const routedLab = {
    store: (kind) => lab.store(kind),
    producer: (...given) => lab.producer(...given),
    worker: (given, store) => route.start(given, lab, store, (cleanUp) => cleanUps.push(cleanUp)),
  };
  try {
    return await interrupt(entry, routedLab, FLEET);
  } finally {
    for (const cleanUp of cleanUps) await cleanUp();
  }
}

export const targets = (lookUp) => [
  ...onBothStores((store) =>
    Object.entries(LIMITS_MS).flatMap(([variant, limits]) =>
      Object.entries(limits).map(([signal, atMost]) => ({
        name: `${signal} to the successor, ${variant}, ms`,
        value: lookUp("takeoverMs", store, variant, signal),
        atMost,
      })),
    ),
  ),
  ...Object.entries(ROUTES).map(([variant, { signal, atMost }]) => ({
    name: `PostgreSQL: ${signal} to the successor, ${variant}, ms`,
    value: lookUp("takeoverMs", "postgres", variant, signal),
    atMost,
  })),
];
