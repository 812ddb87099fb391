import assert from "node:assert/strict";
import { Batcher } from "../base/batcher.js";
import { WatchbillError } from "../base/errors.js";
import { ignore } from "../base/ignore.js";
import { checkOptions, choice, invalidOption, type OptionRules } from "../base/options.js";
import type { StoreAccess } from "../store/access.js";
import { isSqliteDatabase } from "../store/driver-connection.js";
import type { Enqueued, EnqueueRequest, EnqueueResult, Grouped } from "../store/contract.js";
import { mayFitLater } from "../store/errors.js";
import { type Draft, ITEM_OPTIONS, type Requests } from "./requests.js";
import type { BatchOptions, EnqueueOptions } from "../definitions/enqueue-options.js";
import type { TaskDefinition } from "../definitions/definition.js";
import type { TaskRef } from "../definitions/task-ref.js";

const BATCH_OPTIONS: OptionRules<BatchOptions> = { tx: "value", whenFull: "value", signal: "signal" };
const ENQUEUE_OPTIONS: OptionRules<EnqueueOptions> = { ...ITEM_OPTIONS, ...BATCH_OPTIONS };

/** Implements `enqueue` and `enqueueMany`. Concurrent single enqueues share a transaction. */
export class Producer {
  readonly #access: StoreAccess;
  readonly #requests: Requests;
  readonly #batcher: Batcher<EnqueueRequest, Grouped<EnqueueResult>>;

  constructor(access: StoreAccess, requests: Requests) {
    this.#access = access;
    this.#requests = requests;
    this.#batcher = new Batcher(access.clock, (batch) => access.calls.briefly(() => access.store.enqueueEach(batch)));
  }

  /** The definition that checks this task's input, if this process has one. */
  definitionFor(task: TaskRef | string): TaskDefinition | undefined {
    return this.#requests.definitionFor(task);
  }

  enqueue(task: TaskRef | string, input: unknown, options: EnqueueOptions = {}): Promise<Enqueued> {
    const request = () => {
      checkOptions("enqueue", options, ENQUEUE_OPTIONS);
      return this.#requests.one(task, { ...options, input });
    };
    if (options?.tx !== undefined) return this.#inTransaction(request, options).then(first);
    return this.#standalone(request, options, (made) => this.#sendOne(made));
  }

  enqueueMany(task: TaskRef | string, items: readonly Draft[], options: BatchOptions = {}): Promise<Enqueued[]> {
    const request = () => {
      checkOptions("enqueueMany", options, BATCH_OPTIONS);
      return this.#requests.many(task, items, ITEM_OPTIONS);
    };
    if (options?.tx !== undefined) return this.#inTransaction(request, options);
    return this.#standalone(request, options, (made) => this.#sendAll(made));
  }

  /**
   * Enqueues in the caller's transaction. A better-sqlite3 transaction cannot await, so with one this writes, or throws
   * and thereby rolls it back, before it returns.
   */
  #inTransaction(
    make: () => EnqueueRequest | Promise<EnqueueRequest>,
    { tx, whenFull }: BatchOptions,
  ): Promise<Enqueued[]> {
    const synchronous = isSqliteDatabase(tx);
    const write = (request: EnqueueRequest) => this.#access.store.enqueueInside(tx, request);
    const begin = (): Enqueued[] | Promise<Enqueued[]> => {
      this.#access.checkWrite(tx);
      if (waitsWhenFull(whenFull))
        throw invalidOption("whenFull", whenFull, '"throw" when `tx` is set: waiting would hold its locks');
      const request = make();
      if (!(request instanceof Promise)) return write(request);
      if (!synchronous) return request.then(write);
      request.catch(ignore);
      throw invalidOption(
        "input",
        "an asynchronous schema",
        "a synchronous one, or the task's name, with a SQLite database as `tx`",
      );
    };
    return synchronous ? Promise.resolve(begin()) : (async () => begin())();
  }

  async #standalone<Result>(
    make: () => EnqueueRequest | Promise<EnqueueRequest>,
    options: BatchOptions,
    send: (request: EnqueueRequest) => Promise<Result>,
  ): Promise<Result> {
    const access = this.#access;
    access.checkWrite();
    const request = make();
    const sendMade = () => access.finishBeforeStop(request instanceof Promise ? request.then(send) : send(request));
    if (!waitsWhenFull(options.whenFull)) return sendMade();
    const trySend = () => sendMade().catch((error) => (mayFitLater(error) ? undefined : Promise.reject(error)));
    let inFlight: Promise<Result | undefined> | undefined;
    const discard = (late: typeof inFlight): void => {
      inFlight = late;
    };
    // If the wait is aborted during a try, that try decides the result. Otherwise a call could reject and still create
    // its task.
    const sent = access.poller.until(trySend, { signal: options.signal, discard });
    return (await sent.catch(async (error) => (await inFlight) ?? Promise.reject(error))) as Result;
  }

  async #sendAll(request: EnqueueRequest): Promise<Enqueued[]> {
    const { store, calls } = this.#access;
    return request.tasks.length === 0 ? [] : calls.briefly(() => store.enqueueAll(request));
  }

  async #sendOne(request: EnqueueRequest): Promise<Enqueued> {
    const result = await this.#batcher.add(request, request.tasks[0]?.input.length);
    if (result instanceof WatchbillError) throw result;
    return result ?? first(await this.#sendAll(request));
  }
}

const waitsWhenFull = (whenFull: BatchOptions["whenFull"]): boolean =>
  choice("whenFull", whenFull ?? "throw", ["throw", "wait"]) === "wait";

function first<Item>([item]: readonly Item[]): Item {
  assert(item !== undefined, "A batch, a request and its result each have at least one entry.");
  return item;
}
