import assert from "node:assert/strict";
import { type LogLevel, loggerFrom } from "../../base/logger.js";
import type { ClusterHost } from "../../cluster/member/types.js";
import type { ClusterOptions } from "../../cluster/types.js";
import { hostCluster } from "../../cluster/member/host.js";
import type { Profile } from "../../cluster/protocols/profiles.js";
import { type Conditions, type ProcessOptions, SimulatedNetwork, type SimulatedProcess } from "../network.js";
import { addressOf, ipOf, Simulation } from "./simulation.js";

/** One instance of a member: its process, into which faults are injected, and its view of the cluster. */
export interface SimulatedMember {
  readonly ip: string;
  readonly name: string;
  readonly process: SimulatedProcess;
  readonly host: ClusterHost;
}

interface LogLine {
  readonly member: string;
  readonly level: LogLevel;
  readonly fields: object;
  readonly message: string;
}

export interface SimulatedClusterOptions {
  readonly seed: number;
  readonly conditions?: Partial<Conditions>;
  /** Options that apply to every member. */
  readonly cluster?: Partial<ClusterOptions>;
  /** Replaces the settings of every member's profile. */
  readonly profile?: Profile;
}

/** A cluster of complete members, running the same code as `joinCluster`, each on its own simulated machine. */
export class SimulatedCluster extends Simulation {
  readonly network: SimulatedNetwork;
  /** The latest instance in each slot. A slot is a machine with a fixed IP address. */
  readonly members: SimulatedMember[] = [];
  /** The warnings and errors that the members have logged. */
  readonly log: LogLine[] = [];
  protected readonly stepMs = 50;
  readonly #cluster: Partial<ClusterOptions>;
  readonly #profile: Profile | undefined;

  constructor({ seed, conditions, cluster = {}, profile }: SimulatedClusterOptions) {
    super(seed);
    this.network = new SimulatedNetwork(this.clock, this.random, conditions);
    this.#cluster = cluster;
    this.#profile = profile;
  }

  /** Starts `count` members at slightly different times, and runs until they all list each other. */
  static async formed(count: number, options: SimulatedClusterOptions): Promise<SimulatedCluster> {
    const sim = new SimulatedCluster(options);
    for (let slot = 0; slot < count; slot++) {
      await sim.start(slot);
      sim.run(sim.random() * 100);
    }
    if (sim.until(() => sim.isAgreed(), 120_000) === Infinity) throw new Error("The simulated cluster did not form.");
    return sim;
  }

  /** The members that have neither crashed nor left. */
  get up(): SimulatedMember[] {
    return this.members.filter(({ process }) => process.state !== "crashed");
  }

  /** The members that are up and not paused. */
  get running(): SimulatedMember[] {
    return this.members.filter(({ process }) => process.state === "running");
  }

  member(slot: number): SimulatedMember {
    const member = this.members[slot];
    assert(member, `No member has started in slot ${slot}.`);
    return member;
  }

  async start(
    slot: number,
    cluster: Partial<ClusterOptions> = {},
    machine: ProcessOptions = {},
  ): Promise<SimulatedMember> {
    const ip = ipOf(slot);
    const options = {
      name: `m${slot}`,
      secret: "a simulated secret",
      bind: addressOf(slot),
      seeds: [addressOf(0), addressOf(1)],
      ...this.#cluster,
      ...cluster,
    };
    const process = this.network.spawn(ip, machine);
    const logger = loggerFrom((level, fields, message) => {
      if (level === "warn" || level === "error") {
        this.log.push({ member: options.name, level, fields, message });
      }
    });
    const parts = { clock: process.clock, random: this.random, network: process, logger, profile: this.#profile };
    const host = await hostCluster(options, parts);
    const member = { ip, name: options.name, process, host };
    this.members[slot] = member;
    return member;
  }

  async leave({ host, process }: SimulatedMember): Promise<void> {
    await host.leave();
    process.crash();
  }

  /** Whether each of `members` lists exactly those members as alive, and suspects none. */
  isAgreed(members = this.up): boolean {
    const isExact = ({ host }: SimulatedMember): boolean => {
      const { alive, suspect } = host.stats().members;
      return alive === members.length && suspect === 0;
    };
    const listsAll = ({ host }: SimulatedMember): boolean => {
      const alive = new Set(host.members().flatMap(({ name, status }) => (status === "alive" ? [name] : [])));
      return members.every(({ name }) => alive.has(name));
    };
    return members.every(isExact) && members.every(listsAll);
  }

  /** The members that currently consider themselves the leader. */
  leaders(): SimulatedMember[] {
    return this.up.filter(({ host, name }) => host.leader()?.name === name);
  }
}
