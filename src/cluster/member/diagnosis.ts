import type { Logger } from "../../base/logger.js";
import { isLoopback, parseAddress } from "../address.js";
import type { Trouble } from "../types.js";
import type { Identify, IdentifyOutcome } from "./links.js";
import { findMismatch } from "./mismatch.js";
import { isLive, type ProbeResult, type Rumour } from "../protocols/swim/types.js";

/** A peer that should be a member but is not, and the result of the last attempt to connect to it. */
export interface UnreachablePeer {
  readonly label: string;
  readonly address: string;
  readonly outcome: IdentifyOutcome | "unresolved" | undefined;
}

/**
 * How long a peer must be unreachable before we warn. A crashed node leaves the store's list sooner, so it causes no
 * warning.
 */
const WARN_AFTER_MS = 15_000;
/** A longer gap between reports means a store outage or a pause. No node is evicted then, so the wait starts again. */
const LONGEST_REPORT_GAP_MS = 3000;
/** A problem that returns within this time counts as the same problem, and is not logged again. */
const RECOVERED_AFTER_MS = 60_000;
/**
 * This many consecutive probes answered only over TCP mean that UDP is blocked. Packet loss would not explain so many.
 */
const LINK_ONLY_PROBES = 10;

function explainUnreachable({ label, address, outcome }: UnreachablePeer): Trouble {
  const prefix = `Gossip cannot reach ${label}`;
  switch (outcome) {
    case "unresolved":
      return { cause: "unresolved", message: `${prefix}: that name does not resolve. Check \`seeds\` and DNS.` };
    case "foreign":
      return {
        cause: "foreign",
        message: `${prefix}: what listens there has another secret, or is not Watchbill. Give all members one secret.`,
      };
    case "unanswered":
    case "broken":
    case undefined:
      return {
        cause: "unanswered",
        message: `${prefix}: connections get no answer. Let TCP and UDP through to that port, or set \`advertise\` there to an address that this machine can reach.`,
      };
    default: {
      const remedy = isLoopback(parseAddress(address)?.host ?? "")
        ? "If it runs on another machine or in another container, set `bind` there to an address that is not loopback."
        : "Check its `bind` and `advertise`, and that its port is published.";
      const symptom = outcome === "refused" ? "connections are refused" : "another member answers there";
      return { cause: "refused", message: `${prefix}: ${symptom}. ${remedy}` };
    }
  }
}

function explainBlockedDatagrams(ownAddress: string, isOwnAddressRefused: boolean): Trouble {
  if (isOwnAddressRefused) {
    return {
      cause: "advertised-address",
      message: `Gossip gets no datagrams, and nothing listens at ${ownAddress}, which this member advertises. Set \`advertise\` to an address that leads to \`bind\`.`,
    };
  }
  return {
    cause: "datagrams-blocked",
    message: `Gossip's probes are answered over TCP only, so UDP is blocked one way or both. Let datagrams of up to 1,200 bytes through to ${ownAddress} and the other members.`,
  };
}

/** Works out why gossip is not getting through, or which members disagree, and logs one warning for each episode. */
export class Diagnosis {
  readonly #ownAddress: string;
  readonly #logger: Logger;
  readonly #identify: Identify;
  /** When each peer became unreachable, by its label. */
  #unreachableSinceMs = new Map<string, number>();
  #reportedMs = -Infinity;
  #peerTrouble: Trouble | undefined;
  #linkOnlyProbes = 0;
  #udpTrouble: Trouble | undefined;
  #lastTroubleMs = -Infinity;
  /** The live members by id, this one first. */
  readonly #live = new Map<string, Rumour>();
  /** The result of comparing `#live`, until that changes. */
  #comparison: { readonly mismatch: Trouble | undefined } | undefined;
  #isMismatchLogged = false;

  constructor(self: Rumour, logger: Logger, identify: Identify) {
    this.#live.set(self.id, self);
    this.#ownAddress = self.address;
    this.#logger = logger;
    this.#identify = identify;
  }

  get trouble(): Trouble | undefined {
    return this.#mismatch ?? this.#peerTrouble ?? this.#udpTrouble;
  }

  get #mismatch(): Trouble | undefined {
    this.#comparison ??= { mismatch: findMismatch(this.#live.values()) };
    return this.#comparison.mismatch;
  }

  get areDatagramsBlocked(): boolean {
    return this.#linkOnlyProbes >= LINK_ONLY_PROBES;
  }

  memberChanged(member: Rumour): void {
    if (isLive(member)) this.#live.set(member.id, member);
    else this.#live.delete(member.id);
    this.#comparison = undefined;
  }

  warnOfMismatch(): void {
    const mismatch = this.#mismatch;
    if (mismatch && !this.#isMismatchLogged) this.#logger.warn({ cause: mismatch.cause }, mismatch.message);
    this.#isMismatchLogged = mismatch !== undefined;
  }

  probed({ purpose, outcome }: ProbeResult): void {
    if (purpose !== "routine" || outcome === "inconclusive" || outcome === "unanswered") return;
    if (outcome !== "link") {
      this.#linkOnlyProbes = 0;
      this.#udpTrouble = undefined;
    } else if (++this.#linkOnlyProbes === LINK_ONLY_PROBES) {
      this.#identify(this.#ownAddress, (result) => {
        if (this.areDatagramsBlocked)
          this.#udpTrouble = explainBlockedDatagrams(this.#ownAddress, result === "refused");
      });
    }
  }

  /**
   * Takes the peers that are unreachable now, and warns if that has lasted. `consequence` is appended to the warning.
   */
  report(unreachable: readonly UnreachablePeer[], nowMs: number, consequence: string): void {
    const before = nowMs - this.#reportedMs > LONGEST_REPORT_GAP_MS ? undefined : this.#unreachableSinceMs;
    this.#reportedMs = nowMs;
    this.#unreachableSinceMs = new Map(unreachable.map(({ label }) => [label, before?.get(label) ?? nowMs]));
    const overdue = unreachable.filter(({ label }) => nowMs - (before?.get(label) ?? nowMs) >= WARN_AFTER_MS);
    this.#peerTrouble = overdue[0] && explainUnreachable(overdue[0]);
    const trouble = this.#peerTrouble ?? this.#udpTrouble;
    if (!trouble) return;
    if (nowMs - this.#lastTroubleMs > RECOVERED_AFTER_MS) {
      const fields = { cause: trouble.cause, unreachable: overdue.slice(0, 10).map(({ label }) => label) };
      this.#logger.warn(
        fields,
        `${trouble.message} ${this.#peerTrouble ? consequence : "Gossip carries on over TCP."}`,
      );
    }
    this.#lastTroubleMs = nowMs;
  }
}
