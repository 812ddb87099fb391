import type { Payload } from "../protocols/envelope.js";
import { HyParView, type HyParViewEvent } from "../protocols/broadcast/hyparview.js";
import type { Peer } from "../protocols/machine.js";
import { Plumtree, type PlumtreeEvent } from "../protocols/broadcast/plumtree.js";
import type { Profile } from "../protocols/profiles.js";
import type { Runner } from "./runner.js";

interface Wiring {
  isLive(id: string): boolean;
  neighbour(event: HyParViewEvent): void;
  message(event: PlumtreeEvent<Payload>): void;
}

const bytesOf = (payload: Payload): number => (payload.type === "publication" ? payload.value.length : 0);
const isUrgent = (payload: Payload): boolean =>
  payload.type === "resignation" || (payload.type === "campaign" && payload.isUrgent === true);

/**
 * The broadcast overlay: Plumtree running over HyParView's links. It needs no full member list, so it scales further
 * than SWIM.
 */
export class Overlay {
  readonly #views: HyParView;
  readonly #viewsTurn;
  readonly #tree: Plumtree<Payload>;
  readonly #treeTurn;

  constructor(self: Peer, profile: Pick<Profile, "hyparview" | "plumtree">, runner: Runner, wiring: Wiring) {
    const isLive = (id: string): boolean => wiring.isLive(id);
    this.#tree = new Plumtree(self, profile.plumtree, isLive, bytesOf, isUrgent);
    this.#treeTurn = runner.attach("plumtree", this.#tree, (event) => wiring.message(event));
    this.#views = new HyParView(self, profile.hyparview, isLive);
    this.#viewsTurn = runner.attach("hyparview", this.#views, (event) => {
      if (event.type === "up") this.#tree.neighbourUp(event.peer, this.#treeTurn);
      else this.#tree.neighbourDown(event.peer.id);
      wiring.neighbour(event);
    });
  }

  get neighbours(): ReadonlyMap<string, Peer> {
    return this.#views.active;
  }

  join(contact: Peer): void {
    this.#views.join(contact, this.#viewsTurn);
  }

  learn(peer: Peer): void {
    this.#views.learn(peer, this.#viewsTurn);
  }

  fail(peer: Peer): void {
    this.#views.fail(peer, this.#viewsTurn);
  }

  rejectNeighbour(peer: Peer): void {
    this.#views.rejectNeighbour(peer, this.#viewsTurn);
  }

  broadcast(channel: string, payload: Payload): void {
    this.#tree.broadcast(channel, payload, this.#treeTurn);
  }

  sent(channel: string): number {
    return this.#tree.sent(channel);
  }

  skipTo(stream: string, seq: number): void {
    this.#tree.skipTo(stream, seq, this.#treeTurn);
  }

  markJoined(): void {
    this.#tree.markJoined(this.#treeTurn);
  }

  expect(stream: string, seq: number): void {
    this.#tree.expect(stream, seq, this.#treeTurn);
  }
}
