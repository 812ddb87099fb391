import type { Cancel } from "../../base/clock.js";
import type { ClusterHost } from "../member/types.js";
import type { Reply, Request } from "../protocols/envelope.js";
import type { FromRemote, ToRemote } from "./types.js";

const MAX_UNREAD_BYTES = 8 * 1024 * 1024;
const REQUEST_OVERHEAD_BYTES = 256;

/** Shared by all hosts of a thread, because a reply to one may still be in the port when the next is served. */
let lastId = 0;

/** The host's end of `ask` and `handle` across the thread bridge. */
export class RequestRelay {
  readonly #host: ClusterHost;
  readonly #post: (message: ToRemote) => void;
  /** The other thread's own requests, each with the function that gives it up. */
  readonly #outgoing = new Map<number, Cancel>();
  /** The requests that the other thread has still to answer. */
  readonly #incoming = new Map<number, { readonly reply: (reply: Reply) => void; readonly bytes: number }>();
  #unreadBytes = 0;

  constructor(host: ClusterHost, post: (message: ToRemote) => void) {
    this.#host = host;
    this.#post = post;
  }

  /** Passes a peer's request to the other thread, or refuses it if too many are waiting there unread. */
  respond(request: Request, reply: (reply: Reply) => void): void {
    if (this.#unreadBytes > MAX_UNREAD_BYTES) {
      return reply({ outcome: "refused", text: "its main thread is too far behind with earlier requests" });
    }
    const id = ++lastId;
    const bytes = REQUEST_OVERHEAD_BYTES + request.value.length;
    this.#incoming.set(id, { reply, bytes });
    this.#unreadBytes += bytes;
    this.#post({ type: "request", id, request });
  }

  receive(message: Extract<FromRemote, { id: number }>): void {
    const { id } = message;
    switch (message.type) {
      case "ask": {
        let isSettled = false;
        const giveUp = this.#host.request(message.to, message.topic, message.value, message.timeoutMs, (outcome) => {
          isSettled = true;
          this.#outgoing.delete(id);
          this.#post({ type: "outcome", id, outcome });
        });
        if (!isSettled) this.#outgoing.set(id, giveUp);
        return;
      }
      case "give-up":
        return this.#outgoing.get(id)?.();
      case "read":
        this.#unreadBytes -= this.#incoming.get(id)?.bytes ?? 0;
        return;
      case "reply":
        this.#incoming.get(id)?.reply(message.reply);
        this.#incoming.delete(id);
    }
  }
}
