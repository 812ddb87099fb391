// Tells a member which broadcasts exist, even if their sender has gone. A stream's "head" is the number of its latest
// message. A live sender publishes its own heads as state, but that ends with it. So every member remembers the heads
// that it has seen, two members compare them whenever they link, and each passes on what was new to it.
import { DRIFT_MARGIN } from "../limits.js";
import type { Machine, Peer, Turn } from "../machine.js";

export interface Head {
  readonly stream: string;
  readonly seq: number;
  /** How long ago that message was sent. Members share no clock, so they exchange ages and not times. */
  readonly ageMs: number;
}

/** An `offer` and its `answer` list all of a member's heads, and `news` only those that it has just learned. */
export interface StreamHeadsMessage {
  readonly type: "offer" | "answer" | "news";
  readonly heads: readonly Head[];
}

export interface StreamHeadsEvent {
  /** The heads that were new to this member, by whether they were sent before or after it started. */
  readonly before: readonly Head[];
  readonly after: readonly Head[];
  /** Whether this is the first that this member hears of the cluster's broadcasts. */
  readonly isFirst: boolean;
}
type StreamHeadsTurn = Turn<StreamHeadsMessage, never, StreamHeadsEvent>;

/** Only the newest heads are sent. A member that lacks an older one also lacks newer ones, and reports a gap for those. */
export const MAX_HEADS_PER_MESSAGE = 1024;
const KEPT_HEADS = 2 * MAX_HEADS_PER_MESSAGE;

export class StreamHeads implements Machine<StreamHeadsMessage, never, StreamHeadsEvent> {
  readonly #neighbours: () => Iterable<Peer>;
  readonly #heads = new Map<string, { readonly seq: number; readonly sentMs: number }>();
  /** Earlier messages are none of this member's concern: it had not started, or it has forgotten their streams. */
  #horizonMs = 0;
  #hasHeard = false;

  constructor(neighbours: () => Iterable<Peer>) {
    this.#neighbours = neighbours;
  }

  start(turn: StreamHeadsTurn): void {
    this.#horizonMs = turn.nowMs;
  }

  /** Records that `stream` has reached `seq`, and returns whether that was new. */
  record(stream: string, seq: number, sentMs: number): boolean {
    if (seq <= (this.#heads.get(stream)?.seq ?? 0)) return false;
    this.#heads.set(stream, { seq, sentMs });
    if (this.#heads.size > KEPT_HEADS + MAX_HEADS_PER_MESSAGE) this.#forgetOldest();
    return true;
  }

  neighbourUp(peer: Peer, turn: StreamHeadsTurn): void {
    turn.send(peer, { type: "offer", heads: this.#newest(turn) }, "link");
  }

  receive(from: Peer, { type, heads }: StreamHeadsMessage, turn: StreamHeadsTurn): void {
    // The peer may have dropped our link and made it again without our noticing, so it needs our heads too.
    if (type === "offer") turn.send(from, { type: "answer", heads: this.#newest(turn) }, "link");
    const news = heads.filter(({ stream, seq, ageMs }) => this.record(stream, seq, turn.nowMs - ageMs));
    // An age was counted on other members' clocks. If they run fast, the message is younger than it seems.
    const isAfter = ({ ageMs }: Head): boolean => turn.nowMs - DRIFT_MARGIN * ageMs >= this.#horizonMs;
    turn.emit({ before: news.filter((head) => !isAfter(head)), after: news.filter(isAfter), isFirst: !this.#hasHeard });
    this.#hasHeard = true;
    if (news.length === 0) return;
    for (const peer of this.#neighbours())
      if (peer.id !== from.id) turn.send(peer, { type: "news", heads: news }, "link");
  }

  expire(): void {}

  #byAge() {
    return [...this.#heads].sort(([, a], [, b]) => b.sentMs - a.sentMs);
  }

  #newest(turn: StreamHeadsTurn): Head[] {
    return this.#byAge()
      .slice(0, MAX_HEADS_PER_MESSAGE)
      .map(([stream, { seq, sentMs }]) => ({ stream, seq, ageMs: Math.floor(turn.nowMs - sentMs) }));
  }

  #forgetOldest(): void {
    for (const [stream, { sentMs }] of this.#byAge().slice(KEPT_HEADS)) {
      this.#heads.delete(stream);
      this.#horizonMs = Math.max(this.#horizonMs, sentMs);
    }
  }
}
