import { setImmediate } from "node:timers/promises";
import { Checker } from "./checker/checker.js";
import { FAULT_NAMES, scheduleFaults } from "./faults.js";
import { pickScenarios, SCENARIO_NAMES } from "./scenarios.js";
import { SharedStore } from "./shared-store.js";
import type { Violation } from "./trace.js";
import { Users } from "./users.js";
import { SCHEDULED } from "./workload-settings.js";
import { World } from "./world.js";

export interface RunReport {
  readonly seed: number;
  readonly violation: Violation | undefined;
  readonly simulatedMs: number;
  readonly tally: Readonly<Record<string, number>>;
  readonly trace: readonly string[];
  /** A hash of the trace. A seed always gives the same digest, as long as the code is unchanged. */
  readonly digest: string;
}

/** Faults begin and users act for this long. */
const FAULT_PHASE_MS = 10_000;
/** After the last fault has ended, all work must end within this long. */
const RECOVERY_MS = 120_000;
const SLICE_MS = 250;

/** The kinds of work and of fault, to which runs can be narrowed. */
export const KINDS: readonly string[] = [...SCENARIO_NAMES, ...FAULT_NAMES];

/** For each seed in turn, runs a fleet through the workload and the faults that it picks, or that `only` names. */
export async function* simulateFleet(seeds: Iterable<number>, only: readonly string[] = []): AsyncGenerator<RunReport> {
  const store = await SharedStore.open();
  try {
    for (const seed of seeds) yield await simulateOne(seed, store, only);
  } finally {
    await store.database.close();
  }
}

async function simulateOne(seed: number, store: SharedStore, only: readonly string[]): Promise<RunReport> {
  const world = new World(seed, store);
  const { trace, clock } = world;
  const crashed = (error: unknown): void => trace.fail("host", `A promise was left to reject with ${String(error)}`);
  await store.reset(clock);
  // A run makes hundreds of errors and shows no stack, which is most of what an error costs.
  const { stackTraceLimit } = Error;
  Error.stackTraceLimit = 0;
  process.on("unhandledRejection", crashed);
  try {
    await run(world, only);
  } catch (error) {
    trace.fail("host", `A timer threw ${String(error)}`);
  }
  const { violation, tally, lines, digest } = trace;
  const report = { seed, violation, simulatedMs: clock.now(), tally: { ...tally }, trace: [...lines], digest };
  for (const each of world.processes.values()) each.kill();
  await setImmediate();
  for (const each of world.processes.values()) each.dispose();
  Error.stackTraceLimit = stackTraceLimit;
  process.off("unhandledRejection", crashed);
  return report;
}

async function run(world: World, only: readonly string[]): Promise<void> {
  const { clock, rng, trace, profile } = world;
  const checker = new Checker(world);
  const users = new Users(world, checker, pickScenarios(world, only), FAULT_PHASE_MS);
  const faultsEndAt = scheduleFaults(world, checker, FAULT_PHASE_MS, only);
  let lastSeqOfFaultPhase = Infinity;
  let areUsersDone = false;
  void users.play().then(() => (areUsersDone = true));

  const outstanding = (): string | undefined => {
    // A schedule never ends, so only the ticks from before the last fault ended are required to finish.
    const task = checker.tasks.unfinished.find(
      ({ name, seq }) => !SCHEDULED.includes(name) || seq <= lastSeqOfFaultPhase,
    );
    if (task) return `${task.id} is still ${task.state}.`;
    const { survivor } = checker.deletions;
    if (survivor) return `${survivor.id} has not gone with the task that was deleted.`;
    if (!areUsersDone) return "A user is still waiting.";
    if (users.nodeOptions.singletons?.length && !checker.singletons.isRunning) return "The singleton runs nowhere.";
    return checker.leases.unrecoveredReason;
  };

  while (!trace.violation) {
    for (const machine of world.machines) {
      const needsProcess = machine.process?.hasEnded ?? true;
      if (!needsProcess || !rng.chance(machine.process ? 0.3 : 0.8)) continue;
      // One machine always has the new code, so that tasks of the new version can end.
      const hasOldCode = machine !== world.machines[0] && rng.chance(0.5);
      const options = hasOldCode ? users.oldNodeOptions : users.nodeOptions;
      await world.spawn(machine, hasOldCode).boot(options, (store) => checker.observe(store));
    }
    await clock.advance(SLICE_MS * (0.5 + rng.random()));
    if (clock.now() < faultsEndAt()) continue;
    if (lastSeqOfFaultPhase === Infinity) {
      trace.note("world", "is healed");
      profile.storeFaultRate = 0;
      lastSeqOfFaultPhase = Math.max(0, ...checker.tasks.kept.keys());
    }
    const left = outstanding();
    if (left === undefined) return checker.finalCheck();
    if (clock.now() < faultsEndAt() + RECOVERY_MS) continue;
    const hasHints = profile.storeNotifies || profile.gossip === "clear" || profile.gossip === "lossy";
    trace.fail(hasHints ? "G1" : "G8", `Long after the last fault: ${left}`);
  }
}
