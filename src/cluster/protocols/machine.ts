import type { Random } from "../../base/random.js";

/** One boot of one member. Its id is drawn at random, so nothing said of an earlier boot applies to it. */
export interface Peer {
  readonly id: string;
  readonly address: string;
}

/** `either` takes a link if one is open, and so gets through where datagrams are blocked. */
export type Route = "datagram" | "link" | "either";

/** All that a machine may know of the world, or do to it. */
export interface Turn<Message, Timer, Event> {
  /** Monotonic, and fixed for the whole turn. */
  readonly nowMs: number;
  /** When this process last came out of a pause. Silence before then was its own deafness, and proves nothing. */
  readonly awakeSinceMs: number;
  readonly random: Random;
  send(to: Peer, message: Message, route: Route): void;
  /** A timer cannot be cancelled, so it carries enough to recognise itself as stale. */
  after(delayMs: number, timer: Timer): void;
  /** `after` for routine work. It is rounded so that routines share a wake-up, which is most of an idle member's cost. */
  roughlyAfter(delayMs: number, timer: Timer): void;
  /** Events are handled once the machine has returned. */
  emit(event: Event): void;
}

/** A protocol with no clock, socket or promise of its own. Its commands are further methods that take a turn. */
export interface Machine<Message, Timer, Event> {
  start(turn: Turn<Message, Timer, Event>): void;
  receive(from: Peer, message: Message, turn: Turn<Message, Timer, Event>): void;
  expire(timer: Timer, turn: Turn<Message, Timer, Event>): void;
}
