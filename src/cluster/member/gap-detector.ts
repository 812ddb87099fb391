import { StreamHeads, type StreamHeadsEvent } from "../protocols/broadcast/stream-heads.js";
import type { MessageId } from "../protocols/broadcast/plumtree.js";
import type { Peer } from "../protocols/machine.js";
import type { Rumour } from "../protocols/swim/types.js";
import type { Overlay } from "./overlay.js";
import type { Runner } from "./runner.js";

interface Wiring {
  /** This member missed messages of `stream`, and will not fetch them. */
  missed(stream: string): void;
  /** This member may have missed messages, and nobody is left who could tell. */
  mayHaveMissed(): void;
}

/** A pause counts as recent for this long, which covers finding out who exited during it. */
const RECENT_PAUSE_MS = 30_000;

/**
 * Finds the missed broadcasts that Plumtree cannot see by itself, because no later message of their sender arrives.
 */
export class GapDetector {
  readonly #overlay: Overlay;
  readonly #runner: Runner;
  readonly #wiring: Wiring;
  readonly #heads: StreamHeads;
  readonly #headsTurn;
  readonly #suspects = new Set<string>();
  #mayHaveMissed = false;

  constructor(overlay: Overlay, runner: Runner, wiring: Wiring) {
    this.#overlay = overlay;
    this.#runner = runner;
    this.#wiring = wiring;
    this.#heads = new StreamHeads(() => overlay.neighbours.values());
    this.#headsTurn = runner.attach("streamHeads", this.#heads, (event) => this.#onHeads(event));
  }

  delivered({ stream, seq }: MessageId): void {
    this.#heads.record(stream, seq, this.#runner.nowMs);
  }

  neighbourUp(peer: Peer): void {
    this.#heads.neighbourUp(peer, this.#headsTurn);
  }

  /** A member that exited while we were out of touch with it may have sent broadcasts that no survivor has seen. */
  memberChanged({ id, status }: Rumour): void {
    const { nowMs, awakeSinceMs } = this.#runner;
    const wasOutOfTouch = this.#suspects.delete(id) || nowMs - awakeSinceMs < RECENT_PAUSE_MS;
    if (status === "suspect") this.#suspects.add(id);
    else if (wasOutOfTouch && (status === "gone" || status === "left")) this.#mayHaveMissed = true;
  }

  /** A member that fell silent and never came back may have gone on sending, across a partition. */
  memberForgotten({ status }: Rumour): void {
    if (status === "dead") this.#mayHaveMissed = true;
  }

  /** Reports at most once a tick, as members often go together. */
  tick(): void {
    if (!this.#mayHaveMissed) return;
    this.#mayHaveMissed = false;
    this.#wiring.mayHaveMissed();
  }

  #onHeads({ before, after, isFirst }: StreamHeadsEvent): void {
    for (const { stream, seq } of isFirst ? [...before, ...after] : before) this.#overlay.skipTo(stream, seq);
    if (isFirst) this.#overlay.markJoined();
    // A member that took a while to find the cluster cannot tell which of a stream's messages came after its start.
    // Fetching them all would deliver older ones too, so it reports a gap instead.
    for (const { stream, seq } of after) {
      if (isFirst) this.#wiring.missed(stream);
      else this.#overlay.expect(stream, seq);
    }
  }
}
