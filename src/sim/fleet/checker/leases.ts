import type { Change, Rows } from "../changes.js";
import type { Machine } from "../machine.js";
import type { NodeProcess } from "../node-process.js";
import type { World } from "../world.js";

/**
 * The shortest silence that justifies each kind of eviction, less clock drift. These are deliberately not imported, so
 * that the checker notices a change to the code.
 */
const MIN_SILENCE_MS = { silent: 2710, cutOff: 4440, expired: 9900 } as const;
/** The pause that a node is promised to survive. */
export const HARMLESS_PAUSE_MS = 2000;
/** The first heartbeat after a fault may take this long. */
const RECOVERY_AFTER_FAULT_MS = 1000;

interface Lease {
  readonly process: NodeProcess;
  readonly joinedAt: number;
  beat: number;
  beatAt: number;
  isEvicted: boolean;
  hasRunOverdueTask: boolean;
}

interface Disruption {
  readonly affected: readonly (NodeProcess | Machine)[];
  readonly untilMs: number;
  readonly durationMs: number;
  readonly kind: "pause" | "shared pause" | "shared outage" | "cut off";
}

/** G6: a live node keeps its tasks. */
export class LeaseRules {
  readonly #world: World;
  readonly #leases = new Map<string, Lease>();
  readonly #stored = new Set<string>();
  readonly #disruptions: Disruption[] = [];

  constructor(world: World) {
    this.#world = world;
  }

  /** Call this for each fault that can delay heartbeats. */
  noteDisruption(affected: Disruption["affected"], durationMs: number, kind: Disruption["kind"]): void {
    this.#disruptions.push({
      affected,
      kind,
      durationMs,
      untilMs: this.#world.clock.now() + durationMs + RECOVERY_AFTER_FAULT_MS,
    });
  }

  get hasAnyJoined(): boolean {
    return this.#leases.size > 0;
  }

  isValid(id: string | null): boolean {
    return this.#leases.get(id ?? "")?.isEvicted === false;
  }

  pidOf(id: string | null): number | undefined {
    return this.#leases.get(id ?? "")?.process.pid;
  }

  /** Whether a node with the new code has joined, and has sent a heartbeat recently enough to count as alive. */
  get hasNewCode(): boolean {
    const { clock, store } = this.#world;
    const isFresh = ({ beat, beatAt }: Lease): boolean => beat > 0 && clock.now() - beatAt < MIN_SILENCE_MS.expired;
    const leases = [...this.#leases.values()];
    return (
      !store.hasClockMoved && leases.some((lease) => !lease.process.hasOldCode && !lease.isEvicted && isFresh(lease))
    );
  }

  /**
   * Notes that the node claimed the task that runs past its timeout. Only that task can make a blocked node give up its
   * lease within a run.
   */
  noteOverdueTask(id: string): void {
    (this.#leases.get(id) as Lease).hasRunOverdueTask = true;
  }

  changed({ row, isDeleted }: Change<"nodes">): void {
    const { clock, trace, processes } = this.#world;
    if (isDeleted) return void this.#stored.delete(row.id);
    let lease = this.#leases.get(row.id);
    if (!lease || !this.#stored.has(row.id)) {
      const process = processes.get(row.pid) as NodeProcess;
      const now = clock.now();
      lease = { process, joinedAt: now, beat: row.heartbeat, beatAt: now, isEvicted: false, hasRunOverdueTask: false };
      this.#leases.set(row.id, lease);
      this.#stored.add(row.id);
    }
    if (row.heartbeat !== lease.beat) {
      if (lease.isEvicted) trace.fail("G5", `${row.id} sent a heartbeat after it was evicted.`);
      Object.assign(lease, { beat: row.heartbeat, beatAt: clock.now() });
    }
    if (row.evicted === null || lease.isEvicted) return;
    lease.isEvicted = true;
    trace.count(`evictions: ${row.evicted}`);
    const fault = lease.process.hasEnded ? undefined : this.#whyInvalidEviction(lease, row);
    if (fault) trace.fail("G6", `${row.id} of ${lease.process.name} was evicted as ${row.evicted}, ${fault}.`);
  }

  #whyInvalidEviction(lease: Lease, { id, evicted: grounds, evictedBy }: Rows["nodes"]): string | undefined {
    const { process, beat, beatAt } = lease;
    if (grounds === "left") return process.isDraining ? undefined : "though it was not stopping";
    const mayGiveUp = process.wasBlocked && lease.hasRunOverdueTask;
    if (grounds === "blocked") return mayGiveUp ? undefined : "though no deadline had passed";
    if (grounds !== "silent" && grounds !== "expired") return "though its process is alive";
    const evictor = this.#leases.get(evictedBy ?? "");
    if (!evictor) return "by a node that had not joined";
    const watchedMs = this.#world.clock.now() - Math.max(beatAt, evictor.joinedAt);
    const met = this.#disruptions.filter(
      ({ affected }) => affected.includes(process) || affected.includes(process.machine),
    );
    // A lease expires early if its node says that a heartbeat got no answer. One pause, however long, cannot lead to that.
    const mayHaveSaidCutOff = met.length > 1 || met.some(({ kind }) => kind === "cut off" || kind === "shared outage");
    if (watchedMs < MIN_SILENCE_MS[grounds === "expired" && mayHaveSaidCutOff ? "cutOff" : grounds])
      return `by a node that can have seen it silent for only ${Math.round(watchedMs)} ms`;
    // Until its first heartbeat a node is still joining, and has no tasks to lose.
    if (beat === 0) return undefined;
    const disruptions = met.filter(({ untilMs }) => untilMs >= beatAt);
    // A node that started during a pause of all others has not shared it, and has seen a long silence.
    const isUnshared = ({ kind, affected }: Disruption): boolean =>
      kind === "shared pause" && !affected.includes(evictor.process);
    if (disruptions.some((each) => each.kind === "cut off" || isUnshared(each))) return undefined;
    const pauses = disruptions.filter(({ kind }) => kind === "pause");
    if (pauses.reduce((sum, { durationMs }) => sum + durationMs, 0) > HARMLESS_PAUSE_MS) return undefined;
    // After a black hole, a heartbeat may wait seconds to be sent again, and the node's own pause adds to that.
    if (pauses.length > 0 && disruptions.some(({ kind }) => kind === "shared outage")) return undefined;
    // A lease that was given up while the store was unreachable is left to expire.
    if (disruptions.length > 0 && mayGiveUp && process.leasesGivenUp.has(id)) return undefined;
    return "though it met only faults that a node must survive";
  }

  /** Why the fleet has not yet recovered, or `undefined` if it has. */
  get unrecoveredReason(): string | undefined {
    const holders = [...this.#stored].map((id) => [id, this.#leases.get(id) as Lease] as const);
    const stale = holders.find(
      ([id, { process, isEvicted }]) => isEvicted || process.hasEnded || process.node?.id !== id,
    );
    if (stale) return `The lease ${stale[0]} of ${stale[1].process.name} is still there.`;
    const absent = this.#world.machines.find(({ process }) => !holders.some(([, lease]) => lease.process === process));
    return absent && `The machine ${absent.name} has no lease.`;
  }
}
