// The user's side of `ask` and `handle`: calls handlers, and turns outcomes into values and errors.
import type { Unsubscribe } from "../../base/emitter.js";
import { WatchbillError } from "../../base/errors.js";
import { isThenable } from "../../base/is-thenable.js";
import { messageOf } from "../../base/message-of.js";
import { invalidOption } from "../../base/options.js";
import { decodeValue, encodeValue } from "../../base/values.js";
import type { Reply, Request } from "../protocols/envelope.js";
import { MAX_BROADCAST_BYTES } from "../protocols/limits.js";
import type { RequestHandler } from "../types.js";
import type { RequestOutcome } from "./types.js";

const MAX_ERROR_LENGTH = 1000;

export class Handlers {
  readonly #byTopic = new Map<string, { readonly handler: RequestHandler }>();

  has(topic: string): boolean {
    return this.#byTopic.has(topic);
  }

  add(topic: string, handler: RequestHandler): Unsubscribe {
    if (this.has(topic)) throw invalidOption("topic", topic, "a topic that has no handler on this member yet");
    const entry = { handler };
    this.#byTopic.set(topic, entry);
    return () => {
      if (this.#byTopic.get(topic) === entry) this.#byTopic.delete(topic);
    };
  }

  /** Calls `reply` exactly once, and synchronously if the handler is. */
  respond({ from, topic, value }: Request, reply: (reply: Reply) => void): void {
    const { handler } = this.#byTopic.get(topic) ?? {};
    if (!handler) return reply({ outcome: "refused", text: "it has no handler for that topic" });
    let result: unknown;
    try {
      result = handler(decodeValue(value), { from });
    } catch (error) {
      return reply(failed(error));
    }
    if (isThenable(result)) void Promise.resolve(result).then(answered, failed).then(reply);
    else reply(answered(result));
  }
}

const failed = (error: unknown): Reply => ({
  outcome: "failed",
  text: String(messageOf(error)).slice(0, MAX_ERROR_LENGTH),
});

function answered(result: unknown): Reply {
  try {
    return { outcome: "answered", text: encodeValue(result, "The reply", MAX_BROADCAST_BYTES) };
  } catch (error) {
    return failed(error);
  }
}

/** Returns the answer to a request, or throws the error that says whether it may have run. */
export function answerOf({ outcome, text }: RequestOutcome, member: string, topic: string): unknown {
  if (outcome === "answered") return decodeValue(text);
  const details = { member, topic };
  const request = `The request ${JSON.stringify(topic)} to ${JSON.stringify(member)}`;
  if (outcome === "refused") {
    throw new WatchbillError("REFUSED", {
      message: `${request} was not delivered: ${text}.`,
      remedy: "It did not run, so it is safe to send again, or to another member.",
      details,
    });
  }
  if (outcome === "unanswered") {
    throw new WatchbillError("TIMEOUT", {
      message: `${request} got no reply ${text}.`,
      remedy: "It may have run, or may still run. Send it again only if it is safe to repeat.",
      details,
    });
  }
  // The handler's own code is not passed on: a `REFUSED` from a request of its own would say that this one did not run.
  throw new WatchbillError("UNCAUGHT", {
    message: `${request} failed in its handler: ${text.replace(/\.?$/, ".")}`,
    remedy: "Fix the handler, or have it return a failure that callers expect as a value.",
    details,
  });
}
