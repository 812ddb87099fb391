import type { Enqueued, EnqueueRequest, NewTask } from "./enqueue.js";
import type { TaskState } from "./tasks.js";

/** The ids that begin with this belong to tasks' `cron` options. No id that is set at run time does, so a deploy touches none. */
export const CRON_PREFIX = "cron:";

export const cronScheduleId = (name: string): string => CRON_PREFIX + name;

/** A method that takes `tx` writes in that transaction of the caller's, and is synchronous if it is better-sqlite3's. */
export interface ScheduleStore {
  getSchedule(id: string): Promise<ScheduleRow | undefined>;
  listSchedules(page: SchedulePage): Promise<ScheduleRow[]>;
  setSchedule(schedule: NewSchedule, tx?: unknown): ScheduleRow | Promise<ScheduleRow>;
  /** These two give false if there is no such schedule. */
  deleteSchedule(id: string, tx?: unknown): boolean | Promise<boolean>;
  setSchedulePaused(id: string, isPaused: boolean, tx?: unknown): boolean | Promise<boolean>;
  triggerSchedule(trigger: Trigger, tx?: unknown): Enqueued | undefined | Promise<Enqueued | undefined>;

  readSchedules(names: readonly TickedName[]): Promise<{ now: number; schedules: NameSchedules[] }>;
  declareSchedule(declaration: ScheduleDeclaration): Promise<void>;
  /** Reads one batch, in which each name has an equal share. */
  readDueSchedules(names: readonly TickedName[], now: number): Promise<DueSchedule[]>;
  /** Gives the schedules that it moved on. Of many nodes that send the same tick, one does that. */
  tickSchedules(batches: readonly TickBatch[], revision: number): Promise<TickResult[]>;
  /** Records why a schedule cannot tick. It keeps its tick, and is tried again at `retryAt`. */
  postponeSchedules(failures: readonly ScheduleFailure[], retryAt: number): Promise<void>;
}

export interface ScheduleRow {
  readonly id: string;
  readonly name: string;
  /** The pattern, time zone, `overlap` and `missed`, as the JSON of a task's `cron` option. */
  readonly spec: string;
  readonly input: string;
  /** A JSON array. */
  readonly tags: string;
  readonly paused: number;
  readonly nextAt: number | null;
  readonly skipped: number;
  readonly error: string | null;
  readonly lastId: string | null;
  readonly lastAt: number | null;
  /** Null also for a run that was pruned before the store kept outcomes. */
  readonly lastState: TaskState | null;
  readonly lastEndedAt: number | null;
  readonly lastIsKept: number;
}

export interface SchedulePage {
  readonly name: string | undefined;
  readonly onlyFailing: boolean;
  readonly afterId: string | undefined;
  readonly limit: number;
}

export interface NewSchedule extends Pick<ScheduleRow, "id" | "name" | "spec" | "input" | "tags"> {
  /** If it is left out, the version that nodes last declared applies. */
  readonly version: number | undefined;
  /** A random number. Each change gives a schedule another revision, so a tick that was worked out before it fails. */
  readonly revision: number;
  firstTickAfter(now: number): number | null;
}

export interface ScheduleDeclaration extends Pick<NewSchedule, "name" | "spec" | "revision"> {
  readonly nextAt: number | null;
  readonly node: string;
}

export interface Trigger {
  readonly id: string;
  /** The new task's id. A repeat of the call has the same. */
  readonly runId: string;
  readonly revision: number;
}

/** A task name whose schedules a node ticks. */
export interface TickedName {
  readonly name: string;
  /** The node's own `cron` option for it, or null. A stored one that differs is left to the nodes that declare it. */
  readonly spec?: string | null;
}

export interface NameSchedules {
  readonly name: string;
  /** When the first of its schedules is due. */
  readonly nextAt: number | null;
  /** The schedules of a paused name stand still. The ticks of that time then count as missed. */
  readonly isPaused: number;
  /** The stored `cron` option, or null. */
  readonly spec: string | null;
  /** Whether the node that wrote this `spec` is still in the fleet. */
  readonly authorIsAlive: number;
  /** The highest version of the task that a live node has. */
  readonly version: number;
}

export interface DueSchedule extends Pick<ScheduleRow, "id" | "name" | "spec" | "input" | "tags"> {
  readonly revision: number;
  readonly version: number;
  readonly nextAt: number;
  /** Whether its last run has not ended. */
  readonly isRunning: number;
}

export interface Tick extends Pick<DueSchedule, "id" | "revision"> {
  readonly nextAt: number | null;
  /** The key of its runs, if the task has keys. */
  readonly key: string | undefined;
  /** Each has the nonce 0. */
  readonly runs: readonly NewTask[];
  /** How many of the ticks that have passed make no run. */
  readonly skipped: number;
  readonly error: string | undefined;
}

export interface TickBatch extends Pick<EnqueueRequest, "name" | "version" | "maxWaiting" | "hasDefinition"> {
  readonly ticks: readonly Tick[];
}

export interface TickResult {
  readonly id: string;
  readonly error: string | null;
}

export interface ScheduleFailure extends Pick<DueSchedule, "id" | "revision"> {
  readonly error: string;
}
