// Plumtree (Leitão, Pereira, Rodrigues) delivers broadcasts. Payloads are pushed along "eager" links, which form a
// spanning tree of the overlay: a link that delivers a duplicate is pruned, and becomes "lazy". Lazy links carry only
// message ids. A member that gets an id but not its payload grafts that link back into the tree.
//
// The paper shares one tree among all senders. Under steady traffic, several senders prune different links of the same
// cycle and then graft both back, so the tree never settles. Here each stream has its own tree, which starts as a copy
// of the most recently changed one.
//
// Each sender numbers its messages. That bounds the memory needed to detect duplicates, and reveals missing messages.
// Those are fetched from neighbours, and reported as a gap if no neighbour has them.
import { ID_LENGTH } from "../limits.js";
import type { Machine, Peer, Turn } from "../machine.js";
import { pick } from "../pick.js";
import { ReceiveWindow } from "./receive-window.js";

export interface PlumtreeSettings {
  /** Message ids for lazy links are batched for this long. */
  readonly announceAfterMs: number;
  /**
   * How long to wait for an announced payload before grafting. It must exceed the tree's depth times the link latency,
   * or the tree never settles.
   */
  readonly graftAfterMs: number;
  readonly fetchAfterMs: number;
}

export interface MessageId {
  /** The sender's id, followed by the name of one of its channels. */
  readonly stream: string;
  readonly seq: number;
}

export interface Announcement extends MessageId {
  /** Hops so far. */
  readonly round: number;
}

export interface Gossip<Payload> extends Announcement {
  /** A `replay` answers a `fetch` for a missing message, and does not change the tree. */
  readonly type: "gossip" | "replay";
  readonly payload: Payload;
}

export type PlumtreeMessage<Payload> =
  | Gossip<Payload>
  | { readonly type: "i-have"; readonly announcements: readonly Announcement[] }
  | { readonly type: "graft" | "fetch"; readonly stream: string; readonly seqs: readonly number[] }
  | { readonly type: "prune"; readonly stream: string };
export type PlumtreeTimer =
  | { readonly type: "announce" | "sweep" }
  | { readonly type: "graft"; readonly id: MessageId }
  | { readonly type: "fetch"; readonly stream: string; readonly upTo: number };
export type PlumtreeEvent<Payload> =
  { readonly type: "delivered"; readonly gossip: Gossip<Payload> } | { readonly type: "gap"; readonly stream: string };
type PlumtreeTurn<Payload> = Turn<PlumtreeMessage<Payload>, PlumtreeTimer, PlumtreeEvent<Payload>>;

interface Neighbour {
  readonly peer: Peer;
  unannounced: Announcement[];
}

interface Stream {
  readonly received: ReceiveWindow;
  /** The ids of the neighbours whose links are lazy for this stream. Created on first use. */
  lazy?: Set<string>;
  activeMs: number;
  isFetching: boolean;
  /** Fetches since the last one that recovered a message. */
  failedFetches: number;
}

export const MAX_IDS_PER_MESSAGE = 1024;
const CACHE_MS = 30_000;
const CACHE_BYTES = 16 * 1024 * 1024;
const CACHE_OVERHEAD_BYTES = 512;
const STREAM_IDLE_MS = 10 * CACHE_MS;
const FETCH_TRIES = 4;
/**
 * For this long after its first link, a member assumes that a stream's earlier messages were sent before it joined, and
 * are no gap. That ends sooner with `markJoined`.
 */
export const NEWCOMER_MS = 5000;
/** A lazy link replaces the eager one if its path from the sender is at least this many hops shorter. */
const SHORTCUT_HOPS = 7;

const keyOf = ({ stream, seq }: MessageId): string => `${stream}:${seq}`;
export const originOf = (stream: string): string => stream.slice(0, ID_LENGTH);

export class Plumtree<Payload> implements Machine<PlumtreeMessage<Payload>, PlumtreeTimer, PlumtreeEvent<Payload>> {
  readonly #self: Peer;
  readonly #settings: PlumtreeSettings;
  readonly #isLive: (id: string) => boolean;
  readonly #bytesOf: (payload: Payload) => number;
  readonly #isUrgent: (payload: Payload) => boolean;
  readonly #neighbours = new Map<string, Neighbour>();
  readonly #streams = new Map<string, Stream>();
  /** For each message that was announced but has not arrived, the neighbours that announced it. */
  readonly #awaited = new Map<string, { readonly id: string; readonly round: number }[]>();
  readonly #cache = new Map<string, { readonly gossip: Gossip<Payload>; readonly atMs: number }>();
  /** For each stream that began here under the assumption of `NEWCOMER_MS`, the last message that it skipped. */
  readonly #unconfirmedSkips = new Map<string, number>();
  #latestLazy = new Set<string>();
  #cachedBytes = 0;
  #isAnnouncing = false;
  #firstLinkMs = Infinity;

  constructor(
    self: Peer,
    settings: PlumtreeSettings,
    isLive: (id: string) => boolean,
    bytesOf: (payload: Payload) => number,
    isUrgent: (payload: Payload) => boolean,
  ) {
    this.#isUrgent = isUrgent;
    this.#self = self;
    this.#settings = settings;
    this.#isLive = isLive;
    this.#bytesOf = (payload) => CACHE_OVERHEAD_BYTES + bytesOf(payload);
  }

  /** How many messages this member has broadcast in `channel`. */
  sent(channel: string): number {
    return this.#streams.get(this.#self.id + channel)?.received.highest ?? 0;
  }

  start(turn: PlumtreeTurn<Payload>): void {
    turn.after(CACHE_MS, { type: "sweep" });
  }

  neighbourUp(peer: Peer, turn: PlumtreeTurn<Payload>): void {
    this.#firstLinkMs = Math.min(this.#firstLinkMs, turn.nowMs);
    this.#neighbours.set(peer.id, { peer, unannounced: [] });
  }

  neighbourDown(id: string): void {
    this.#neighbours.delete(id);
    this.#latestLazy.delete(id);
    for (const { lazy } of this.#streams.values()) lazy?.delete(id);
  }

  broadcast(channel: string, payload: Payload, turn: PlumtreeTurn<Payload>): void {
    const seq = this.sent(channel) + 1;
    const gossip: Gossip<Payload> = { type: "gossip", stream: this.#self.id + channel, seq, round: 0, payload };
    this.#deliver(gossip, turn);
    this.#forward(gossip, this.#self, turn);
  }

  /** Records that `stream` has reached `seq`. Without this, the loss of a stream's last messages would go unnoticed. */
  expect(stream: string, seq: number, turn: PlumtreeTurn<Payload>): void {
    const state = this.#stream(stream, seq, turn);
    state.received.highest = Math.max(state.received.highest, seq);
    this.#scheduleFetch(stream, state, turn);
  }

  /** Treats the messages of an unknown `stream` up to `seq` as sent before this member joined. */
  skipTo(stream: string, seq: number, turn: PlumtreeTurn<Payload>): void {
    if (!this.#streams.has(stream)) this.#addStream(stream, seq, turn);
    if (seq >= (this.#unconfirmedSkips.get(stream) ?? 0)) this.#unconfirmedSkips.delete(stream);
  }

  /**
   * Ends the assumption of `NEWCOMER_MS`. Call it once `skipTo` has said which messages came before this member. Any
   * others that were skipped may have been sent after it started, so they are reported as a gap.
   */
  markJoined(turn: PlumtreeTurn<Payload>): void {
    this.#firstLinkMs = -Infinity;
    for (const stream of this.#unconfirmedSkips.keys()) turn.emit({ type: "gap", stream });
    this.#unconfirmedSkips.clear();
  }

  receive(from: Peer, message: PlumtreeMessage<Payload>, turn: PlumtreeTurn<Payload>): void {
    switch (message.type) {
      case "gossip":
        return this.#receiveGossip(from, message, turn);
      case "replay":
        if (!this.#has(message)) this.#deliver(message, turn);
        return;
      case "i-have":
        for (const announcement of message.announcements) this.#await(from, announcement, turn);
        return;
      case "prune":
        return this.#setEager(message.stream, from.id, false);
      default: {
        const { type, stream, seqs } = message;
        if (type === "graft") this.#setEager(stream, from.id, true);
        for (const seq of seqs) {
          const gossip = this.#cache.get(keyOf({ stream, seq }))?.gossip;
          if (!gossip) continue;
          turn.send(from, { ...gossip, type: type === "graft" ? "gossip" : "replay", round: gossip.round + 1 }, "link");
        }
      }
    }
  }

  expire(timer: PlumtreeTimer, turn: PlumtreeTurn<Payload>): void {
    switch (timer.type) {
      case "announce":
        this.#isAnnouncing = false;
        for (const neighbour of this.#neighbours.values()) this.#announce(neighbour, turn);
        return;
      case "graft":
        return this.#graft(timer.id, turn);
      case "fetch":
        return this.#fetch(timer, turn);
      case "sweep":
        this.#trimCache(turn);
        for (const [stream, { activeMs }] of this.#streams) {
          if (turn.nowMs - activeMs > STREAM_IDLE_MS && !this.#isLive(originOf(stream))) this.#streams.delete(stream);
        }
        return turn.after(CACHE_MS, timer);
    }
  }

  #receiveGossip(from: Peer, gossip: Gossip<Payload>, turn: PlumtreeTurn<Payload>): void {
    if (this.#has(gossip)) return this.#prune(gossip.stream, from, turn);
    const shortcut = this.#awaited.get(keyOf(gossip))?.find(({ round }) => gossip.round - round >= SHORTCUT_HOPS);
    this.#deliver(gossip, turn);
    this.#forward(gossip, from, turn);
    const closer = shortcut && this.#neighbours.get(shortcut.id);
    if (!closer) return;
    this.#setEager(gossip.stream, closer.peer.id, true);
    turn.send(closer.peer, { type: "graft", stream: gossip.stream, seqs: [] }, "link");
    this.#prune(gossip.stream, from, turn);
  }

  #deliver(gossip: Gossip<Payload>, turn: PlumtreeTurn<Payload>): void {
    const key = keyOf(gossip);
    const state = this.#stream(gossip.stream, gossip.seq - 1, turn);
    state.received.add(gossip.seq);
    if (gossip.type === "replay") state.failedFetches = 0;
    this.#scheduleFetch(gossip.stream, state, turn);
    this.#awaited.delete(key);
    this.#cache.set(key, { gossip, atMs: turn.nowMs });
    this.#cachedBytes += this.#bytesOf(gossip.payload);
    if (this.#cachedBytes > CACHE_BYTES) this.#trimCache(turn);
    turn.emit({ type: "delivered", gossip });
  }

  #forward(gossip: Gossip<Payload>, from: Peer, turn: PlumtreeTurn<Payload>): void {
    const onward = { ...gossip, round: gossip.round + 1 };
    const state = this.#streams.get(gossip.stream);
    // An urgent message floods the overlay, as a stream's very first does, and its duplicates prune a new tree.
    if (state && this.#isUrgent(gossip.payload)) state.lazy = new Set();
    const lazy = this.#lazyFor(gossip.stream);
    for (const neighbour of this.#neighbours.values()) {
      if (neighbour.peer.id === from.id) continue;
      if (!lazy?.has(neighbour.peer.id)) {
        turn.send(neighbour.peer, onward, "link");
        continue;
      }
      const waiting = neighbour.unannounced.push({ stream: onward.stream, seq: onward.seq, round: onward.round });
      if (waiting >= MAX_IDS_PER_MESSAGE) this.#announce(neighbour, turn);
      if (!this.#isAnnouncing) turn.after(this.#settings.announceAfterMs, { type: "announce" });
      this.#isAnnouncing = true;
    }
  }

  #announce(neighbour: Neighbour, turn: PlumtreeTurn<Payload>): void {
    if (neighbour.unannounced.length === 0) return;
    turn.send(neighbour.peer, { type: "i-have", announcements: neighbour.unannounced }, "link");
    neighbour.unannounced = [];
  }

  #await(from: Peer, announcement: Announcement, turn: PlumtreeTurn<Payload>): void {
    if (this.#has(announcement)) return;
    const key = keyOf(announcement);
    const announcers = this.#awaited.get(key) ?? [];
    if (!this.#awaited.has(key)) turn.after(this.#settings.graftAfterMs, { type: "graft", id: announcement });
    announcers.push({ id: from.id, round: announcement.round });
    this.#awaited.set(key, announcers);
  }

  #graft(id: MessageId, turn: PlumtreeTurn<Payload>): void {
    const key = keyOf(id);
    const announcers = this.#awaited.get(key);
    if (!announcers) return;
    for (let announcer = announcers.shift(); announcer; announcer = announcers.shift()) {
      const neighbour = this.#neighbours.get(announcer.id);
      if (!neighbour) continue;
      this.#stream(id.stream, id.seq - 1, turn);
      this.#setEager(id.stream, announcer.id, true);
      turn.send(neighbour.peer, { type: "graft", stream: id.stream, seqs: [id.seq] }, "link");
      return turn.after(this.#settings.graftAfterMs / 2, { type: "graft", id });
    }
    this.#awaited.delete(key);
    // Create the stream first. If `expect` created it, a new member would treat this message as sent before it joined.
    this.#stream(id.stream, id.seq - 1, turn);
    this.expect(id.stream, id.seq, turn);
  }

  #scheduleFetch(stream: string, state: Stream, turn: PlumtreeTurn<Payload>): void {
    const { floor, highest } = state.received;
    if (state.isFetching || floor >= highest) return;
    state.isFetching = true;
    state.failedFetches = 0;
    turn.after(this.#settings.fetchAfterMs, { type: "fetch", stream, upTo: highest });
  }

  #fetch(timer: PlumtreeTimer & { type: "fetch" }, turn: PlumtreeTurn<Payload>): void {
    const { stream, upTo } = timer;
    const state = this.#streams.get(stream);
    if (!state) return;
    const seqs = state.received.missing(upTo, MAX_IDS_PER_MESSAGE);
    if (seqs.length > 0 && state.failedFetches++ < FETCH_TRIES) {
      // Ask the original sender first if it is a neighbour, because it certainly had the messages.
      const origin = state.failedFetches === 1 ? this.#neighbours.get(originOf(stream)) : undefined;
      const source = origin ?? pick([...this.#neighbours.values()], turn.random);
      if (source) turn.send(source.peer, { type: "fetch", stream, seqs: seqs.reverse() }, "link");
      return turn.after(this.#settings.fetchAfterMs, timer);
    }
    if (seqs.length > 0) turn.emit({ type: "gap", stream });
    state.received.giveUp(upTo);
    state.isFetching = false;
    this.#scheduleFetch(stream, state, turn);
  }

  #has({ stream, seq }: MessageId): boolean {
    return this.#streams.get(stream)?.received.has(seq) ?? false;
  }

  #stream(stream: string, sentSoFar: number, turn: PlumtreeTurn<Payload>): Stream {
    let state = this.#streams.get(stream);
    if (!state) {
      const skipped = turn.nowMs - this.#firstLinkMs < NEWCOMER_MS ? sentSoFar : 0;
      if (skipped > 0) this.#unconfirmedSkips.set(stream, skipped);
      state = this.#addStream(stream, skipped, turn);
    }
    state.activeMs = turn.nowMs;
    return state;
  }

  #addStream(stream: string, joinedAtSeq: number, turn: PlumtreeTurn<Payload>): Stream {
    const received = new ReceiveWindow(joinedAtSeq);
    const state = { received, activeMs: turn.nowMs, isFetching: false, failedFetches: 0 };
    this.#streams.set(stream, state);
    return state;
  }

  #prune(stream: string, peer: Peer, turn: PlumtreeTurn<Payload>): void {
    this.#setEager(stream, peer.id, false);
    turn.send(peer, { type: "prune", stream }, "link");
  }

  #lazyFor(stream: string): Set<string> | undefined {
    const state = this.#streams.get(stream);
    return state && (state.lazy ??= new Set(this.#latestLazy));
  }

  #setEager(stream: string, id: string, isEager: boolean): void {
    const lazy = this.#lazyFor(stream);
    if (!lazy || !this.#neighbours.has(id)) return;
    if (isEager) lazy.delete(id);
    else lazy.add(id);
    this.#latestLazy = lazy;
  }

  #trimCache(turn: PlumtreeTurn<Payload>): void {
    for (const [key, { gossip, atMs }] of this.#cache) {
      // Trim to well below the limit, so that heavy traffic does not cause a trim for every message.
      if (turn.nowMs - atMs < CACHE_MS && this.#cachedBytes < 0.9 * CACHE_BYTES) return;
      this.#cache.delete(key);
      this.#cachedBytes -= this.#bytesOf(gossip.payload);
    }
  }
}
