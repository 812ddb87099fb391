import type { Checker } from "./checker/checker.js";
import { HARMLESS_PAUSE_MS } from "./checker/leases.js";
import type { NodeProcess } from "./node-process.js";
import type { StoreFault } from "./machine.js";
import type { World } from "./world.js";

interface FaultContext {
  readonly world: World;
  readonly victim: NodeProcess;
  readonly checker: Checker;
}

/** Each function injects a fault, schedules its end, and returns its duration in milliseconds. */
const FAULTS = {
  kill: ({ victim }) => victim.kill(),
  "power cut": ({ victim }) => victim.losePower(),
  drain({ world, victim }) {
    const graceMs = world.rng.pick([0, 500, 3000]);
    victim.drain(graceMs);
    return graceMs;
  },
  "short pause": (context) => pause(context, context.world.rng.between(200, HARMLESS_PAUSE_MS)),
  "long pause": (context) => pause(context, context.world.rng.between(HARMLESS_PAUSE_MS, 13_000)),
  "pause of every node"({ world, checker }) {
    const durationMs = world.rng.between(2000, 12_000);
    for (const { process } of world.machines) process?.freeze(durationMs + world.rng.random() * 100);
    checker.leases.noteDisruption(
      world.machines.flatMap(({ process }) => process ?? []),
      durationMs + 100,
      "shared pause",
    );
    return durationMs;
  },
  "blocked event loop"({ world, victim }) {
    const durationMs = world.rng.between(1000, 12_000);
    victim.blockMainThread(durationMs);
    return durationMs;
  },
  partition: (context) => cutGossip(context, (ip, others) => context.world.network.partition([ip], others)),
  "one-way cut": (context) =>
    cutGossip(context, (ip, others) => others.map((other) => context.world.network.cut(ip, other))),
  isolation(context): number {
    const durationMs = FAULTS.partition(context);
    return breakStoreLink(context, context.world.rng.pick(["refused", "black hole"]), durationMs);
  },
  "cut from the store": (context) => breakStoreLink(context, context.world.rng.pick(["refused", "black hole"])),
  "slow store calls": (context) => breakStoreLink(context, "slow"),
  "flaky store calls": (context) => breakStoreLink(context, "flaky"),
  "store outage"({ world, checker }) {
    if (world.outage) return 0;
    const durationMs = world.rng.between(300, 12_000);
    world.outage = world.rng.pick(["refused", "black hole"]);
    world.trace.note("store", world.outage);
    world.clock.after(durationMs, () => (world.outage = undefined));
    checker.leases.noteDisruption(world.machines, durationMs, "shared outage");
    return durationMs;
  },
  "step of a node's clock"({ world, victim }) {
    victim.machine.skewMs += world.rng.between(-600_000, 600_000);
  },
  "step of the store's clock"({ world: { store, rng, trace } }) {
    store.offsetMs += rng.between(-3000, 20_000);
    store.hasClockMoved = true;
    trace.note("store", `is ${store.offsetMs} ms ahead`);
  },
} satisfies Record<string, (context: FaultContext) => number | void>;

function pause({ victim, checker }: FaultContext, durationMs: number): number {
  victim.freeze(durationMs);
  checker.leases.noteDisruption([victim], durationMs, "pause");
  return durationMs;
}

function cutGossip({ world, victim }: FaultContext, cut: (ip: string, others: string[]) => void): number {
  const durationMs = world.rng.between(2000, 14_000);
  if (world.profile.gossip === "blocked") return durationMs;
  cut(
    victim.machine.ip,
    world.machines.filter((machine) => machine !== victim.machine).map(({ ip }) => ip),
  );
  world.clock.after(durationMs, () => world.network.heal());
  return durationMs;
}

function breakStoreLink(
  { world, victim, checker }: FaultContext,
  fault: StoreFault,
  durationMs = world.rng.between(500, 12_000),
): number {
  const { machine } = victim;
  if (machine.storeFault) return 0;
  machine.storeFault = fault;
  world.trace.note(machine.name, `finds the store ${fault}`);
  world.clock.after(durationMs, () => (machine.storeFault = undefined));
  checker.leases.noteDisruption([machine], durationMs, "cut off");
  return durationMs;
}

export const FAULT_NAMES = Object.keys(FAULTS) as (keyof typeof FAULTS)[];

/**
 * Picks some kinds of fault, unless `only` names any, and schedules a few of them over the next `durationMs`.
 * The returned function tells when the last fault so far ends.
 */
export function scheduleFaults(
  world: World,
  checker: Checker,
  durationMs: number,
  only: readonly string[],
): () => number {
  const { rng, clock, trace } = world;
  const named = FAULT_NAMES.filter((name) => only.includes(name));
  const kinds = named.length > 0 ? named : rng.some(FAULT_NAMES, 0.25);
  let faultsEndAt = clock.now() + durationMs;
  for (let left = rng.between(2, 8); left > 0; left--) {
    clock.after(rng.random() * durationMs, () => {
      const kind = rng.pick(kinds);
      const victim = rng.pick(world.running.filter((process) => !process.isDraining || kind !== "drain"));
      // A paused process cannot handle SIGTERM, so it cannot be drained.
      if (!victim || (kind === "drain" && victim.main.state === "paused")) return;
      const lastsMs = FAULTS[kind]({ world, victim, checker }) ?? 0;
      trace.note(victim.name, `FAULT ${kind}${lastsMs > 0 ? `, ${lastsMs} ms` : ""}`);
      trace.count(`faults: ${kind}`);
      faultsEndAt = Math.max(faultsEndAt, clock.now() + lastsMs);
    });
  }
  return () => faultsEndAt;
}
