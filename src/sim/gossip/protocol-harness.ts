import assert from "node:assert/strict";
import { randomText } from "../../base/random.js";
import type { Envelope } from "../../cluster/protocols/envelope.js";
import { ID_LENGTH } from "../../cluster/protocols/limits.js";
import type { Peer, SendMode } from "../../cluster/protocols/machine.js";
import type { Rumour } from "../../cluster/protocols/swim/types.js";
import { Runner } from "../../cluster/member/runner.js";
import { DATAGRAM_OVERHEAD_BYTES } from "../../cluster/wire/datagram-cipher.js";
import { datagramCodec, frameCodec } from "../../cluster/wire/codec.js";
import { FRAME_OVERHEAD_BYTES } from "../../cluster/wire/stream-cipher.js";
import { addressOf, Simulation } from "./simulation.js";

export interface Sent {
  readonly from: Rumour;
  readonly to: Rumour;
  readonly envelope: Envelope;
  readonly mode: SendMode;
}

interface Entry {
  readonly self: Rumour;
  readonly runner: Runner;
  /**
   * This member's part of the delay to any other. The delay between two members is fixed, which keeps a link's frames
   * in order.
   */
  readonly delayMs: number;
  isUp: boolean;
}

const TIMER_GRID_MS = 500;
const CROSS_ZONE_DELAY_MS = 40;

/** The size of a message on the wire, without IP, UDP and TCP headers. */
export function wireBytes({ from, to, envelope, mode }: Sent): number {
  if (mode === "link") return FRAME_OVERHEAD_BYTES + frameCodec.encode(envelope).length;
  return DATAGRAM_OVERHEAD_BYTES + datagramCodec.encode({ from, to: to.id, envelope }).length;
}

/** Runs only the protocols under study, on a lossless network. That is cheap enough for thousands of members. */
export class ProtocolHarness extends Simulation {
  onSend: ((sent: Sent) => void) | undefined;
  /** Returns true to keep a message from being sent. It can be passed to `carry` later. */
  holdsBack: ((sent: Sent) => boolean) | undefined;
  /** Called when a member sends over a link to a stopped member. If it is unset, the message is lost silently. */
  onRefused: ((from: Peer, to: Peer) => void) | undefined;
  protected readonly stepMs = 10;
  readonly #entries = new Map<string, Entry>();
  #identities = 0;

  identity(zone = ""): Rumour {
    const id = randomText(this.random, ID_LENGTH);
    const slot = this.#identities++;
    return { id, address: addressOf(slot), name: `m${slot}`, zone, incarnation: 0, status: "alive", by: id };
  }

  /** Adds a member, and returns the runner to attach its protocols to. */
  addMember(self: Rumour): Runner {
    const runner = new Runner({
      clock: this.clock,
      random: this.random,
      timerGridMs: TIMER_GRID_MS,
      pauseMs: Infinity,
      send: (to, envelope, mode) => {
        const sent = { from: self, to: this.#entryOf(to.id).self, envelope, mode };
        if (!this.holdsBack?.(sent)) this.carry(sent);
      },
      failed: (error) => {
        throw error;
      },
    });
    const entry = { self, runner, delayMs: 0.1 + 0.4 * this.random(), isUp: true };
    this.#entries.set(self.id, entry);
    return runner;
  }

  stop({ id }: Peer): void {
    const entry = this.#entryOf(id);
    entry.isUp = false;
    entry.runner.stop();
  }

  #entryOf(id: string): Entry {
    const entry = this.#entries.get(id);
    assert(entry, "Members only learn of peers that were added to this harness.");
    return entry;
  }

  carry(sent: Sent): void {
    const { envelope, mode } = sent;
    const from = this.#entryOf(sent.from.id);
    const to = this.#entryOf(sent.to.id);
    this.onSend?.(sent);
    const delayMs = from.delayMs + to.delayMs + (from.self.zone === to.self.zone ? 0 : CROSS_ZONE_DELAY_MS);
    this.clock.after(delayMs, () => {
      if (to.isUp) to.runner.deliver(from.self, envelope);
      else if (mode === "link") this.clock.after(delayMs, () => this.onRefused?.(from.self, to.self));
    });
  }
}
