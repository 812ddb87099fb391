import type { CloseReason, Endpoint, Link } from "../transport/types.js";
import type { Envelope } from "../protocols/envelope.js";
import type { Peer } from "../protocols/machine.js";
import type { Runner } from "./runner.js";

export type DialFailure = CloseReason | "unanswered";
/** The member that answered at an address, or the reason that none did. */
export type IdentifyOutcome = Peer | DialFailure;
export type Identify = (address: string, onOutcome: (outcome: IdentifyOutcome) => void) => void;

interface LinkEvents {
  handshakeDone(peer: Peer): void;
  frameReceived(peer: Peer): void;
  /** A link ended without a `bye` after its handshake, which suggests a crash. */
  broke(peer: Peer): void;
  dialFailed(peer: Peer, how: DialFailure): void;
}

interface Connection {
  readonly link: Link;
  /** The member at the other end. Set once its `hello` has arrived. */
  peer: Peer | undefined;
  /** The member that we meant to reach. Unset for inbound connections and for `identify`. */
  readonly expected: Peer | undefined;
  readonly onOutcome: ((outcome: IdentifyOutcome) => void) | undefined;
  /** Frames that are queued until the handshake shows that the other end is the `expected` member. */
  queued: Envelope[];
  lastUsedMs: number;
}

const MAX_QUEUED_FRAMES = 1024;
/**
 * A link is closed after being idle for this many handshake timeouts. Persistent links carry keep-alives, so only
 * on-demand links become idle.
 */
const IDLE_TIMEOUT_MULTIPLIER = 3;
const BYE: Envelope = { protocol: "link", message: { type: "bye" } };

/**
 * Keeps a link to each member that we talk to: opens connections, learns by handshake who is at the other end, and
 * closes idle ones.
 */
export class Links {
  readonly #hello: Envelope;
  readonly #endpoint: Endpoint;
  readonly #runner: Runner;
  readonly #timeoutMs: number;
  readonly #events: LinkEvents;
  readonly #connections = new Map<Link, Connection>();
  /**
   * The connection on which we send to each member, by id. Two members that dial each other at once have two
   * connections, and sending on only one keeps frames in order.
   */
  readonly #outgoing = new Map<string, Connection>();

  constructor({ id, address }: Peer, endpoint: Endpoint, runner: Runner, timeoutMs: number, events: LinkEvents) {
    this.#hello = { protocol: "link", message: { type: "hello", from: { id, address } } };
    this.#endpoint = endpoint;
    this.#runner = runner;
    this.#timeoutMs = timeoutMs;
    this.#events = events;
  }

  isOpen(id: string): boolean {
    return this.#outgoing.get(id)?.peer !== undefined;
  }

  isCongested(id: string): boolean {
    return this.#outgoing.get(id)?.link.isCongested ?? false;
  }

  send(peer: Peer, envelope: Envelope): void {
    const connection = this.#connectionTo(peer);
    if (connection.peer) {
      connection.lastUsedMs = this.#runner.nowMs;
      connection.link.send(envelope);
    } else if (connection.queued.length < MAX_QUEUED_FRAMES) connection.queued.push(envelope);
    else this.#endpoint.traffic.dropped.overflow++;
  }

  dial(peer: Peer): void {
    this.#connectionTo(peer);
  }

  /** Connects to `address` to find out which member, if any, listens there. */
  identify(address: string, onOutcome: (outcome: IdentifyOutcome) => void): void {
    this.#open(this.#endpoint.connect(address), undefined, onOutcome);
  }

  disconnect(id: string): void {
    for (const connection of this.#connections.values()) if (connection.peer?.id === id) this.#close(connection);
  }

  closeAll(): void {
    for (const connection of this.#connections.values()) this.#close(connection);
  }

  /** Closes connections that are idle, or whose handshake has timed out. */
  sweep(): void {
    const { nowMs, awakeSinceMs } = this.#runner;
    for (const connection of this.#connections.values()) {
      const idleMs = nowMs - Math.max(connection.lastUsedMs, awakeSinceMs);
      if (idleMs < this.#timeoutMs * (connection.peer ? IDLE_TIMEOUT_MULTIPLIER : 1)) continue;
      this.#close(connection);
      if (!connection.peer) this.#fail(connection, "unanswered");
    }
  }

  accepted(link: Link): void {
    this.#open(link, undefined, undefined);
  }

  frame(link: Link, envelope: Envelope): void {
    const connection = this.#connections.get(link);
    if (!connection) return;
    connection.lastUsedMs = this.#runner.nowMs;
    if (envelope.protocol === "link") {
      if (envelope.message.type === "bye") this.#close(connection);
      else if (!connection.peer) this.#onHello(connection, envelope.message.from);
    } else if (connection.peer) {
      this.#events.frameReceived(connection.peer);
      this.#runner.deliver(connection.peer, envelope);
    } else this.#endpoint.traffic.dropped.malformed++;
  }

  closed(link: Link, reason: CloseReason): void {
    const connection = this.#connections.get(link);
    if (!connection) return;
    this.#forget(connection);
    if (connection.peer) this.#events.broke(connection.peer);
    else this.#fail(connection, reason);
  }

  #connectionTo(peer: Peer): Connection {
    let connection = this.#outgoing.get(peer.id);
    if (!connection) {
      connection = this.#open(this.#endpoint.connect(peer.address), peer, undefined);
      this.#outgoing.set(peer.id, connection);
    }
    return connection;
  }

  #open(link: Link, expected: Peer | undefined, onOutcome: Connection["onOutcome"]): Connection {
    const connection = { link, peer: undefined, expected, onOutcome, queued: [], lastUsedMs: this.#runner.nowMs };
    this.#connections.set(link, connection);
    link.send(this.#hello);
    return connection;
  }

  #onHello(connection: Connection, peer: Peer): void {
    if (connection.expected && connection.expected.id !== peer.id) {
      // A different instance now listens on that port. Like a refused connection, that shows that the expected one has
      // exited.
      this.#close(connection);
      return this.#fail(connection, "refused");
    }
    const current = this.#outgoing.get(peer.id);
    const becomesOutgoing = !current?.peer;
    connection.peer = peer;
    if (becomesOutgoing) {
      // Use this connection instead of waiting for our own dial, which a one-way firewall may be blocking.
      this.#outgoing.set(peer.id, connection);
      for (const envelope of current?.queued.splice(0) ?? []) connection.link.send(envelope);
    }
    this.#events.handshakeDone(peer);
    connection.onOutcome?.(peer);
  }

  #fail({ expected, onOutcome }: Connection, how: DialFailure): void {
    if (expected && !this.#outgoing.has(expected.id)) this.#events.dialFailed(expected, how);
    onOutcome?.(how);
  }

  #close(connection: Connection): void {
    this.#forget(connection);
    connection.link.send(BYE);
    connection.link.close();
  }

  #forget(connection: Connection): void {
    this.#connections.delete(connection.link);
    const id = (connection.peer ?? connection.expected)?.id;
    if (id === undefined || this.#outgoing.get(id) !== connection) return;
    const spare = [...this.#connections.values()].find(({ peer }) => peer?.id === id);
    if (spare) this.#outgoing.set(id, spare);
    else this.#outgoing.delete(id);
  }
}
