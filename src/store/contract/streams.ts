import type { Claim, TaskState } from "./tasks.js";

/**
 * A task's stream is a log of chunks and resets. An entry's position is the total size of the log up to its end, so a
 * range of positions is bounded in rows and in bytes.
 */
export interface StreamStore {
  /** What a new claim must know to go on with the stream that earlier claims wrote. */
  openStream(task: number): Promise<StreamEnd>;
  /** Appends entries in a commit that is shared with other tasks. Gives false if the claim is stale. */
  appendToStream(claim: Claim, entries: readonly NewStreamEntry[]): Promise<boolean>;
  /** The `seq` of the task with this id. */
  findStream(id: string): Promise<number | undefined>;
  /** Reads a page for each request, all as of one moment. Gives undefined for a task that does not exist. */
  readStreams(requests: readonly StreamRequest[]): Promise<(StreamPage | undefined)[]>;
}

/** What each entry counts for, besides the bytes of its value. */
export const BYTES_PER_ENTRY = 512;

/** The limit on the chunks of one round. As much again is kept of the rounds before it. */
export const MAX_STREAM_BYTES = 64 * 1024 * 1024;

/** The chunks of one run of a step's function. */
export interface StepOutput {
  readonly step: string;
  /** The position of the first. */
  readonly from: number;
  readonly bytes: number;
}

export interface StreamEnd {
  readonly position: number;
  /** The size of the present round's chunks. */
  readonly roundSize: number;
  /** The output of steps that have no outcome, and so will run again. */
  readonly abandoned: readonly StepOutput[];
}

export interface NewStreamEntry {
  readonly position: number;
  readonly step: string;
  /** The size of the present round's chunks, with this entry. */
  readonly roundSize: number;
  /** A chunk has a `value`, and says whether it is the first of its step's run. */
  readonly value?: string;
  readonly isFirst?: boolean;
  /** A reset has the output that it deletes. */
  readonly resets?: StepOutput;
}

export interface StreamRequest {
  readonly task: number;
  readonly after: number;
}

export interface StreamEntry {
  readonly position: number;
  readonly step: string;
  /** How often the task had continued as new. */
  readonly round: number;
  /** Null for a reset. */
  readonly value: string | null;
  /** For a reset, the position of the first chunk that it deleted. */
  readonly resetFrom: number | null;
}

export interface StreamPage {
  readonly entries: readonly StreamEntry[];
  readonly hasMore: boolean;
  /** Entries up to this position have been deleted, because their rounds are long over. */
  readonly trimmedTo: number;
  readonly state: TaskState;
  readonly progress: string | null;
}
