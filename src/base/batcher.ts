import { type Clock, sleep } from "./clock.js";
import { inEmptyContext } from "./empty-context.js";
import { ignore } from "./ignore.js";

const MAX_ITEMS = 1000;
const MAX_CHARACTERS = 4_000_000;
/** A batch waits another turn if the last one added this many items, but no longer than this in all. */
const MIN_GROWTH = 4;
const MAX_GROWING_MS = 5;

interface Batch<Item, Result> {
  readonly items: Item[];
  characters: number;
  readonly results: Promise<readonly Result[]>;
}

/** Sends one batch at a time. Each batch holds the items that arrived while the previous one was being sent. */
export class Batcher<Item, Result> {
  readonly #send: (items: Item[]) => Promise<readonly Result[]>;
  readonly #clock: Clock;
  readonly #gatherMs: () => number;
  #filling: Batch<Item, Result> | undefined;
  #last: Promise<unknown> = Promise.resolve();

  /** `gatherMs` returns how long a batch that is not full may wait for more items. By default it does not wait. */
  constructor(clock: Clock, send: (items: Item[]) => Promise<readonly Result[]>, gatherMs = (): number => 0) {
    this.#gatherMs = gatherMs;
    this.#clock = clock;
    this.#send = send;
  }

  /** Rejects if the whole batch fails. */
  add(item: Item, characters = 0): Promise<Awaited<Result>> {
    const batch = this.#join(item, characters);
    const index = batch.items.length - 1;
    return batch.results.then((results) => results[index] as Awaited<Result>);
  }

  /** Adds an item without waiting for its result. Use this only if `send` handles every result and never rejects. */
  post(item: Item, characters = 0): void {
    this.#join(item, characters);
  }

  #join(item: Item, characters: number): Batch<Item, Result> {
    // A batch serves many callers, so it must not run in the async context of the first.
    const batch = this.#filling ?? inEmptyContext(() => this.#begin());
    batch.items.push(item);
    batch.characters += characters;
    if (batch.items.length === MAX_ITEMS || batch.characters >= MAX_CHARACTERS) this.#filling = undefined;
    return batch;
  }

  /**
   * Waits a turn, so that callers who were waiting for the previous batch can add their next items. Under load it waits for
   * as long as each turn adds more, because a few more turns cost less than a few more commits.
   */
  #untilSettled(items: readonly Item[]): Promise<void> {
    const giveUpAt = this.#clock.now() + MAX_GROWING_MS;
    return new Promise((resolve) => {
      const check = (before: number): void => {
        const size = items.length;
        const isGrowing = size - before >= MIN_GROWTH && this.#filling?.items === items && this.#clock.now() < giveUpAt;
        if (isGrowing) this.#clock.defer(() => check(size));
        else resolve();
      };
      this.#clock.defer(() => check(0));
    });
  }

  #begin(): Batch<Item, Result> {
    const items: Item[] = [];
    const results = this.#last
      .then(() => this.#untilSettled(items))
      .then(() => {
        const waitMs = this.#filling?.items === items ? this.#gatherMs() : 0;
        return waitMs > 0 ? sleep(this.#clock, waitMs) : undefined;
      })
      .then(() => {
        if (this.#filling?.items === items) this.#filling = undefined;
        return this.#send(items);
      });
    this.#last = results.then(ignore, ignore);
    this.#filling = { items, characters: 0, results };
    return this.#filling;
  }
}
