// Carries `ask` and its reply over the link to a member. A request is held back until that link is open, and is written
// to it at most once. So one that is still held back has certainly not been delivered, and one that was written may
// have run, whatever happens to the link afterwards.
import type { Cancel, Clock } from "../../base/clock.js";
import type { Reply, Request, RequestMessage } from "../protocols/envelope.js";
import type { Machine, Peer } from "../protocols/machine.js";
import type { DialFailure, Links } from "./links.js";
import type { Responder, RequestOutcome } from "./types.js";

interface Pending {
  readonly to: Peer;
  readonly request: Request;
  readonly settle: (outcome: RequestOutcome) => void;
  readonly cancelTimer: Cancel;
}

const MAX_PENDING = 100_000;
const DIAL_FAILURES: Record<DialFailure, string> = {
  refused: "its port refuses connections",
  broken: "the connection to it broke while it was being made",
  foreign: "what listens at its address has another secret",
  unanswered: "it does not answer a new connection",
};

export class Requests implements Machine<RequestMessage, never, never> {
  readonly #selfId: string;
  readonly #clock: Clock;
  readonly #links: Links;
  readonly #respond: Responder;
  readonly #pending = new Map<number, Pending>();
  /** The ids of the requests that are held back, by the id of the member that they are for. */
  readonly #unsent = new Map<string, Set<number>>();
  #lastId = 0;
  #isClosed = false;

  constructor(self: Peer, clock: Clock, links: Links, respond: Responder) {
    this.#selfId = self.id;
    this.#clock = clock;
    this.#links = links;
    this.#respond = respond;
  }

  /** Calls `settle` exactly once. Returns a function that gives the request up, and withdraws it if it is unsent. */
  ask(to: Peer, request: Request, timeoutMs: number, settle: Pending["settle"]): Cancel {
    const id = ++this.#lastId;
    const cancelTimer = this.#clock.after(timeoutMs, () =>
      this.#giveUp(id, "no connection to it was made in time", "in time"),
    );
    this.#pending.set(id, { to, request, settle, cancelTimer });
    if (this.#pending.size > MAX_PENDING) {
      this.#finish(id, { outcome: "refused", text: `${MAX_PENDING} requests are already waiting for replies` });
    } else if (to.id === this.#selfId) {
      this.#respond(request, (reply) => this.#finish(id, reply));
    } else if (this.#links.isOpen(to.id)) {
      this.#sendRequest(id, to, request);
    } else {
      this.#unsent.set(to.id, (this.#unsent.get(to.id) ?? new Set<number>()).add(id));
      this.#links.dial(to);
    }
    return () => this.#giveUp(id, "it was aborted", "before the request was aborted");
  }

  handshakeDone(peer: Peer): void {
    const ids = this.#unsent.get(peer.id) ?? [];
    this.#unsent.delete(peer.id);
    for (const id of ids) {
      const pending = this.#pending.get(id);
      if (pending) this.#sendRequest(id, peer, pending.request);
    }
  }

  dialFailed(peer: Peer, how: DialFailure): void {
    for (const id of this.#unsent.get(peer.id) ?? [])
      this.#finish(id, { outcome: "refused", text: DIAL_FAILURES[how] });
  }

  /** Settles every request, and sends no more replies. */
  close(): void {
    this.#isClosed = true;
    for (const id of this.#pending.keys()) this.#giveUp(id, "this member has left", "before this member left");
  }

  start(): void {}

  receive(from: Peer, message: RequestMessage): void {
    const { id } = message;
    if (message.type === "request")
      this.#respond(message, (reply: Reply) => this.#send(from, { ...reply, type: "reply", id }));
    else if (this.#pending.get(id)?.to.id === from.id) this.#finish(id, message);
  }

  expire(): void {}

  /** A full link would drop the request unnoticed, and its caller would wait for a timeout that proves nothing. */
  #sendRequest(id: number, to: Peer, request: Request): void {
    if (this.#links.isCongested(to.id)) {
      this.#finish(id, { outcome: "refused", text: "it is too far behind with what was sent to it earlier" });
    } else this.#send(to, { type: "request", id, ...request });
  }

  #send(to: Peer, message: RequestMessage): void {
    if (!this.#isClosed) this.#links.send(to, { protocol: "requests", message });
  }

  #giveUp(id: number, ifUnsent: string, ifSent: string): void {
    const to = this.#pending.get(id)?.to;
    const isUnsent = to !== undefined && this.#unsent.get(to.id)?.has(id);
    this.#finish(id, isUnsent ? { outcome: "refused", text: ifUnsent } : { outcome: "unanswered", text: ifSent });
  }

  #finish(id: number, { outcome, text }: RequestOutcome): void {
    const pending = this.#pending.get(id);
    if (!pending) return;
    this.#pending.delete(id);
    const unsent = this.#unsent.get(pending.to.id);
    if (unsent?.delete(id) && unsent.size === 0) this.#unsent.delete(pending.to.id);
    pending.cancelTimer();
    pending.settle({ outcome, text });
  }
}
