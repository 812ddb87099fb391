import { every, realClock } from "../../base/clock.js";
import { type ErrorCode, hasCode, WatchbillError } from "../../base/errors.js";
import { invalidOption } from "../../base/options.js";
import type { Messaging } from "../messaging.js";
import type { StreamEvent } from "./stream-view.js";

/** Proxies close a connection that is silent for long, often after 30 or 60 seconds. */
const KEEP_ALIVE_MS = 15_000;
/** Tells the browser to reconnect after a second, and not after its default of three or more. */
const PREAMBLE = "retry: 1000\n\n";
const HEADERS = {
  "content-type": "text/event-stream; charset=utf-8",
  // Compression and nginx would otherwise hold events back in a buffer.
  "cache-control": "no-cache, no-transform",
  "x-accel-buffering": "no",
};
/** A browser stops reconnecting at any status but 200. */
const STATUSES: Partial<Record<ErrorCode, number>> = { INVALID_OPTION: 400, NOT_FOUND: 404, WATCH_GAP: 410 };

/**
 * Answers a request with a task's events, as server-sent events for a browser's `EventSource`. It resumes from the
 * request's `Last-Event-ID`. The status is 404 for an unknown task, and 204 once the browser has had the last event.
 * Check first that the caller may see the task.
 *
 * @example
 * ```ts
 * import { connect, eventStream } from "watchbill";
 *
 * const client = connect();
 * export const GET = (request: Request) => eventStream(client, "answer:17", request);
 * ```
 */
export async function eventStream(client: Pick<Messaging, "watch">, id: string, request: Request): Promise<Response> {
  if (typeof request?.headers?.get !== "function")
    throw invalidOption("request", request?.constructor?.name, "a `Request` of the Fetch API");
  try {
    const events = client.watch(id, {
      after: request.headers.get("last-event-id") || undefined,
      signal: request.signal,
    });
    const first = await events.next();
    if (first.done) return new Response(null, { status: 204 });
    return new Response(toBody(first.value, events, request), { headers: HEADERS });
  } catch (error) {
    // The browser tries again after an empty stream, and may then find the store back, or reach another server.
    if (hasCode(error, "STORE_UNAVAILABLE", "STOPPED")) return new Response(PREAMBLE, { headers: HEADERS });
    const status = error instanceof WatchbillError && STATUSES[error.code];
    if (!status) throw error;
    return new Response(error.message, { status });
  }
}

/** The body holds `request`, whose signal stops following its source once the request is garbage. */
function toBody(first: StreamEvent, events: AsyncIterator<StreamEvent>, request: Request): ReadableStream<Uint8Array> {
  const encoder = new TextEncoder();
  let isCancelled = false;
  let stopKeepAlive: (() => void) | undefined;
  return new ReadableStream({
    start: (body) => body.enqueue(encoder.encode(PREAMBLE + format(first))),
    async pull(body) {
      stopKeepAlive = every(realClock, KEEP_ALIVE_MS, () => body.enqueue(encoder.encode(":\n\n")));
      // After an error the browser reconnects, and that request gets the error's status.
      const next = await events.next().catch(() => undefined);
      stopKeepAlive();
      if (isCancelled) return;
      if (!next || next.done || request.signal.aborted) body.close();
      else body.enqueue(encoder.encode(format(next.value)));
    },
    async cancel() {
      isCancelled = true;
      stopKeepAlive?.();
      await events.return?.();
    },
  });
}

const format = (event: StreamEvent): string => `id: ${event.cursor}\ndata: ${JSON.stringify(event, toJson)}\n\n`;

/** For the storable values that JSON would refuse or leave empty. */
function toJson(_key: string, value: unknown): unknown {
  if (typeof value === "bigint") return String(value);
  return value instanceof Map || value instanceof Set || value instanceof Uint8Array ? [...value] : value;
}
