import { type Deferred, deferred } from "../base/deferred.js";
import { inEmptyContext } from "../base/empty-context.js";
import { WatchbillError } from "../base/errors.js";
import { ignore } from "../base/ignore.js";
import { encodeValue } from "../base/values.js";
import {
  BYTES_PER_ENTRY,
  MAX_STREAM_BYTES,
  type NewStreamEntry,
  type StepOutput,
  type TaskState,
} from "../store/contract.js";
import { refusedByStore } from "../store/errors.js";
import { isTasksFault } from "../store/retrying/blame.js";
import type { ChunkSink, StepHost } from "./steps/step.js";

/** What a stream writer asks of its attempt. */
export interface StreamHost extends Pick<StepHost, "task" | "services" | "isOpen"> {
  onRefused(step: string, state: TaskState | undefined): Error;
  fail(error: WatchbillError, step?: string): void;
}

/** One append has about this many bytes at most. While as many are waiting to be sent, an awaited `emit` waits too. */
const APPEND_BYTES = 500_000;
const READY = Promise.resolve();

interface Batch {
  readonly entries: NewStreamEntry[];
  bytes: number;
  /** Resolves when the batch is stored, or never will be. */
  readonly settled: Deferred<void>;
}

/** Appends one attempt's chunks to its task's stream. Chunks that come while a batch is on its way make up the next. */
export class StreamWriter implements ChunkSink {
  /** The size of the present round's chunks. */
  roundSize = 0;
  readonly #host: StreamHost;
  /** Resolves once the stream's end is known, and the chunks of steps that earlier claims left unfinished are reset. */
  readonly #opened: Promise<void>;
  /** By step: the chunks of its latest run in this attempt. */
  readonly #outputs = new Map<string, { -readonly [Field in keyof StepOutput]: StepOutput[Field] }>();
  readonly #unsent: Batch[] = [];
  #position = 0;
  #lastSettled = READY;
  #isSending = false;
  #isStopped = false;

  constructor(host: StreamHost) {
    this.#host = host;
    this.#opened = host.task.hasStream ? this.#open() : READY;
  }

  async #open(): Promise<void> {
    const { store, calls } = this.#host.services.access;
    try {
      const end = await calls.persistently(() => store.openStream(this.#host.task.seq), {
        activity: "Reading a stream",
      });
      this.#position = end.position;
      this.roundSize = end.roundSize;
      for (const output of end.abandoned) this.#reset(output);
    } catch (error) {
      this.#giveUp(error);
    }
    await this.#lastSettled;
  }

  /**
   * Await this before a step's function runs. It resets the chunks of the step's earlier run, and waits until that is
   * stored, or a crash could leave them beside the outcome of this run.
   */
  async beginRun(step: string): Promise<void> {
    await this.#opened;
    const output = this.#outputs.get(step);
    if (!output) return;
    this.#outputs.delete(step);
    this.#reset(output);
    await this.#lastSettled;
  }

  /** Throws if the chunk cannot be stored. The promise never rejects, and resolves when there is room for more. */
  add(step: string, chunk: unknown): Promise<void> {
    const value = encodeValue(chunk, "chunk");
    const bytes = Buffer.byteLength(value) + BYTES_PER_ENTRY;
    if (this.roundSize + bytes > MAX_STREAM_BYTES) throw streamFull();
    const position = (this.#position += bytes);
    const output = this.#outputs.get(step);
    if (output) output.bytes += bytes;
    else this.#outputs.set(step, { step, from: position, bytes });
    this.#push({ position, step, value, isFirst: !output, roundSize: (this.roundSize += bytes) }, bytes);
    const [next] = this.#unsent;
    return next && next.bytes >= APPEND_BYTES ? this.#lastSettled : READY;
  }

  /** Resolves once all that has been added is stored, or the attempt has been aborted. */
  async flush(): Promise<void> {
    await this.#opened;
    await this.#lastSettled;
  }

  /** Drops what has not been sent. */
  stop(): void {
    this.#isStopped = true;
    for (const { settled } of this.#unsent.splice(0)) settled.resolve();
  }

  #reset(resets: StepOutput): void {
    const position = (this.#position += BYTES_PER_ENTRY);
    this.#push({ position, step: resets.step, resets, roundSize: (this.roundSize -= resets.bytes) }, resets.bytes);
  }

  #push(entry: NewStreamEntry, bytes: number): void {
    if (this.#isStopped) return;
    let batch = this.#unsent.at(-1);
    if (!batch || batch.bytes >= APPEND_BYTES) {
      this.#unsent.push((batch = { entries: [], bytes: 0, settled: deferred() }));
      this.#lastSettled = batch.settled.promise;
    }
    batch.entries.push(entry);
    batch.bytes += bytes;
    if (!this.#isSending) void inEmptyContext(() => this.#sendAll());
  }

  async #sendAll(): Promise<void> {
    this.#isSending = true;
    // Chunks that are emitted together go together.
    await READY;
    for (let batch = this.#unsent.shift(); batch; batch = this.#unsent.shift()) {
      await this.#send(batch.entries).catch((error) => this.#giveUp(error));
      batch.settled.resolve();
    }
    this.#isSending = false;
  }

  async #send(entries: readonly NewStreamEntry[]): Promise<void> {
    const { task, services } = this.#host;
    const { store, calls } = services.access;
    const activity = `Appending to the stream of a "${task.name}" task`;
    const append = async () => this.#isStopped || store.appendToStream(task, entries);
    if (await calls.persistently(append, { activity, givesUp: isTasksFault })) return;
    const step = entries[0]?.step ?? "";
    const explained = await store.explainFailure(task, step).catch(ignore);
    if (this.#host.isOpen)
      this.#host.onRefused(step, explained && "refused" in explained ? explained.state : undefined);
    this.stop();
  }

  /** A stream must have no holes, so the attempt cannot go on without the entries that were lost. */
  #giveUp(error: unknown): void {
    const { store } = this.#host.services.access;
    this.stop();
    this.#host.fail(error instanceof WatchbillError ? error : refusedByStore(store.location, error as Error));
  }
}

function streamFull(): WatchbillError {
  return new WatchbillError("VALUE_TOO_LARGE", {
    message: `The task's stream has reached its limit of ${MAX_STREAM_BYTES / 2 ** 20} MiB, in which each chunk counts as ${BYTES_PER_ENTRY} bytes more than its size.`,
    remedy:
      "Emit fewer or smaller chunks, or go on in a new round with `run.continueAsNew`, which has the whole limit again.",
    details: { maxBytes: MAX_STREAM_BYTES },
  });
}
