import { Hono } from "hono";
import { bodyLimit } from "hono/body-limit";
import { SingleFlightCache } from "../../base/single-flight-cache.js";
import { MAX_VALUE_BYTES, tooLarge } from "../../base/values.js";
import type { Monitor } from "../../monitoring/monitor.js";
import { bulkhead } from "../../resilience/bulkhead.js";
import type { Params } from "./params.js";
import type { Changed } from "./types.js";

type Read<Answer> = (params: Params) => Promise<Answer>;

const FRESH_MS = 900;
const ANSWERS_KEPT = 100;
/** Of the four connections that enqueues use, the dashboard's pages take one at most. */
const READS = { limit: 1, queue: 100 } as const;
/** A value of the largest size may have grown by its indentation. */
const MAX_BODY_BYTES = 4 * MAX_VALUE_BYTES;

const keyOf = (path: string, params: Params): string => JSON.stringify([path, params]);

/**
 * Adds routes to the dashboard's API, and bounds what they cost the store. Arguments go in the query string, because an
 * id may be `..` or hold a slash, which no path can carry.
 */
export class Router {
  readonly app = new Hono();
  readonly #monitor: Monitor;
  readonly #reads = bulkhead(READS);
  readonly #answers = new Map<string, SingleFlightCache<string>>();
  #hasChanged = false;

  constructor(monitor: Monitor) {
    this.#monitor = monitor;
  }

  /** Whether an action has been taken since this was last called. */
  takeChanged(): boolean {
    const hasChanged = this.#hasChanged;
    this.#hasChanged = false;
    return hasChanged;
  }

  /** A route that pages poll. Identical requests within `FRESH_MS` share one read of the store. */
  poll<Answer>(path: string, read: Read<Answer>): void {
    this.#cached(path, (params) => this.#queued(read, params));
  }

  /**
   * Like `poll`, for a search that may give a `cursor` and no rows. A page goes on past such an answer and does not ask for it
   * again, so an old one would hide new rows for good.
   */
  pollSearch<Answer extends { readonly cursor?: string | undefined }>(
    path: string,
    read: Read<Answer>,
    rowsOf: (answer: Answer) => readonly unknown[],
  ): void {
    this.poll(path, async (params) => {
      const answer = await read(params);
      if (answer.cursor !== undefined && rowsOf(answer).length === 0) this.#answers.delete(keyOf(path, params));
      return answer;
    });
  }

  /** Like `poll`, for the process's shared statistics. It does not wait behind other routes' reads. */
  pollStatistics<Answer>(path: string, read: Read<Answer>): void {
    this.#cached(path, (params) => this.#monitor.withDeadline(() => read(params)));
  }

  /** A route whose answer must be fresh, or is too large to keep. */
  read<Answer extends object>(path: string, read: Read<Answer>): void {
    this.app.get(path, async (c) => c.json((await this.#queued(read, c.req.query())) as object));
  }

  /** `body` is for what may be too long for a URL, or should stay out of a proxy's log. */
  act(path: string, change: (params: Params, body: string) => Promise<Changed>): void {
    const onError = (): Promise<never> => Promise.reject(tooLarge("value", MAX_VALUE_BYTES));
    this.app.post(path, bodyLimit({ maxSize: MAX_BODY_BYTES, onError }), async (c) => {
      try {
        return c.json(await change(c.req.query(), await c.req.text()));
      } finally {
        this.#answers.clear();
        this.#hasChanged = true;
      }
    });
  }

  #queued<Answer>(read: Read<Answer>, params: Params): Promise<Answer> {
    return this.#monitor.withDeadline(({ signal }) => this.#reads.execute(() => read(params), signal));
  }

  #cached<Answer>(path: string, read: Read<Answer>): void {
    this.app.get(path, async (c) => {
      const params = c.req.query();
      const key = keyOf(path, params);
      const answer =
        this.#answers.get(key) ??
        new SingleFlightCache(this.#monitor.access.clock, () => read(params).then(JSON.stringify));
      if (this.#answers.size === ANSWERS_KEPT) this.#answers.clear();
      this.#answers.set(key, answer);
      return c.body(await answer.get(FRESH_MS), 200, { "content-type": "application/json" });
    });
  }
}
