import { MemberList, type Members } from "../../cluster/protocols/swim/member-list.js";
import { Swim } from "../../cluster/protocols/swim/swim.js";
import type { Rumour, Status, SwimSettings, SwimTurn } from "../../cluster/protocols/swim/types.js";
import type { Runner } from "../../cluster/member/runner.js";
import { type Sent, ProtocolHarness } from "./protocol-harness.js";
import { SharedMemberList } from "./shared-member-list.js";

export interface SwimMember {
  readonly self: Rumour;
  readonly swim: Swim;
  readonly turn: SwimTurn;
  readonly runner: Runner;
}

const LIMIT_MS = 3_600_000;
/** Larger clusters use `SharedMemberList`. */
const MAX_FULL_LISTS = 1000;

export const isProbe = ({ envelope }: Sent): boolean =>
  envelope.protocol === "swim" && ["ping", "ack", "ping-request", "nack"].includes(envelope.message.type);

/**
 * Runs SWIM alone, without the link monitor that speeds up failure detection. The members know each other from the
 * start.
 */
export class SwimHarness extends ProtocolHarness {
  nodes: SwimMember[];
  readonly #settings: SwimSettings;
  /** How many times any member has given another a status, keyed by "id status". */
  readonly #statusCounts = new Map<string, number>();

  constructor(seed: number, count: number, settings: SwimSettings, zones: readonly string[] = [""]) {
    super(seed);
    this.#settings = settings;
    const members = Array.from({ length: count }, (_, index) => this.identity(zones[index % zones.length]));
    const byId = new Map(members.map((member) => [member.id, member]));
    const ids = [...byId.keys()];
    const listOf = (self: Rumour): Members => {
      if (count > MAX_FULL_LISTS) return new SharedMemberList(self.id, byId, ids);
      const list = new MemberList();
      for (const member of members) if (member !== self) list.put(member);
      return list;
    };
    this.nodes = members.map((self) => this.#start(self, listOf(self)));
  }

  /** Adds a member, and returns the time until all the others list it. */
  timeJoin(): number {
    const contact = this.pickOne(this.nodes);
    const node = this.#start(this.identity(), new MemberList());
    const others = this.nodes.push(node) - 1;
    node.runner.run(() => node.swim.pushPull(contact.self, node.turn));
    return this.until(() => this.#countListing(node, "alive") >= others, LIMIT_MS, 1);
  }

  /**
   * Starts a rumour, and returns a function that gives the share of members that have it. The rumour is a refutation,
   * because that changes no member's status.
   */
  startRumour(): () => number {
    const { self, swim, runner } = this.pickOne(this.nodes);
    const accusation: Rumour = { ...swim.self, status: "suspect" };
    runner.deliver(self, { protocol: "swim", message: { type: "rumours", rumours: [accusation] } });
    const hasHeard = (node: SwimMember): boolean =>
      (node.swim.member(self.id)?.incarnation ?? 0) > accusation.incarnation;
    return () => this.nodes.filter(hasHeard).length / this.nodes.length;
  }

  timeRumour(): number {
    const reached = this.startRumour();
    return this.until(() => reached() === 1, LIMIT_MS);
  }

  /** Stops `victims`, whose messages are then lost without a sign. */
  freeze(victims: readonly SwimMember[]): void {
    for (const { self } of victims) this.stop(self);
    this.nodes = this.nodes.filter((node) => !victims.includes(node));
  }

  /**
   * Stops `victims`. Returns the time until the first is suspected, and until every survivor lists them all as dead.
   */
  timeFailure(victims: readonly SwimMember[]): { suspectedMs: number; deadMs: number } {
    this.freeze(victims);
    const suspectedMs = this.until(() => victims.some((node) => this.#countListing(node, "suspect") > 0), LIMIT_MS);
    const isOver = (): boolean => victims.every((node) => this.#countListing(node, "dead") >= this.nodes.length);
    return { suspectedMs, deadMs: suspectedMs + this.until(isOver, LIMIT_MS) };
  }

  #countListing({ self }: SwimMember, status: Status): number {
    return this.#statusCounts.get(`${self.id} ${status}`) ?? 0;
  }

  #start(self: Rumour, members: Members): SwimMember {
    const runner = this.addMember(self);
    const swim = new Swim(self, this.#settings, members);
    const turn = runner.attach("swim", swim, (event) => {
      if (event.type !== "changed") return;
      const key = `${event.member.id} ${event.member.status}`;
      this.#statusCounts.set(key, (this.#statusCounts.get(key) ?? 0) + 1);
    });
    return { self, swim, turn, runner };
  }
}
