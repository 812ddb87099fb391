import type { CallerTransaction } from "../../definitions/caller-transaction.js";
import type { Item } from "../../definitions/enqueue-options.js";
import type { CronOptions } from "../../definitions/task-options.js";
import type { TaskRef } from "../../definitions/task-ref.js";
import type { Enqueued, TaskState } from "../../store/contract.js";

export interface ScheduleWriteOptions {
  /** The caller's own open transaction, as for `enqueue`. */
  tx?: CallerTransaction;
}

export interface ScheduleSettings extends Omit<CronOptions, "pattern">, ScheduleWriteOptions {
  /** Five fields, or six with seconds first. */
  cron: string;
  /** Each run gets these, and those of the task's `tags` option. */
  tags?: readonly string[];
}

export type ScheduleOptions<Input = unknown> = Item<Input, ScheduleSettings>;

export interface ScheduleListOptions {
  /** Only the schedules of this task. */
  name?: TaskRef | string;
  /** Only the schedules that have an `error`. */
  failing?: boolean;
  /** Default: 100. At most 1,000. */
  limit?: number;
  /** The `cursor` of the page before. */
  cursor?: string | undefined;
}

export interface LastRun {
  /** Its task's id. */
  readonly id: string;
  /** The time of its tick, or of its `trigger`. */
  readonly at: Date;
  /** Undefined only if the task was deleted and its outcome is unknown, as for one that Watchbill 0.1 pruned. */
  readonly state: TaskState | undefined;
  readonly endedAt: Date | undefined;
  /** Whether the task has been pruned or deleted. */
  readonly deleted: boolean;
}

export interface ScheduleInfo extends Required<Omit<CronOptions, "pattern">> {
  readonly id: string;
  /** Its task's name. */
  readonly name: string;
  readonly cron: string;
  readonly input: unknown;
  readonly tags: readonly string[];
  /** `"code"` is a task's `cron` option, whose id is `cron:` and the task's name. */
  readonly source: "code" | "runtime";
  readonly paused: boolean;
  /** Undefined while the schedule is paused. It is in the past while its task is paused, or no node serves that. */
  readonly nextAt: Date | undefined;
  readonly lastRun: LastRun | undefined;
  /** How many ticks have made no run: because of `overlap` or `missed`, or because they failed. */
  readonly skipped: number;
  /** Why the last tick failed, if it did. */
  readonly error: string | undefined;
}

export interface Schedules {
  /**
   * Creates a schedule, or replaces its settings. Its next tick moves only if `cron` or `timeZone` changes, and a pause stays.
   *
   * @throws `INVALID_OPTION` for a bad pattern or time zone, or `INVALID_INPUT` if the input does not fit the schema.
   * @example
   * ```ts
   * import { connect } from "watchbill";
   *
   * const client = connect();
   * await client.schedules.set("digest:17", "digest", { cron: "0 7 * * *", timeZone: "Europe/Oslo", input: 17 });
   * ```
   */
  set<Input = unknown>(
    id: string,
    task: TaskRef<Input> | string,
    options: ScheduleOptions<NoInfer<Input>>,
  ): Promise<ScheduleInfo>;
  /**
   * Returns a schedule, or `undefined` if there is none with this id.
   *
   * @example
   * ```ts
   * import { connect } from "watchbill";
   *
   * const schedule = await connect().schedules.get("digest:17");
   * console.log(schedule?.nextAt, schedule?.lastRun?.state);
   * ```
   */
  get(id: string): Promise<ScheduleInfo | undefined>;
  /**
   * Returns a page of schedules, in the order of their ids. `cursor` is undefined on the last page.
   *
   * @example
   * ```ts
   * import { connect } from "watchbill";
   *
   * const { schedules, cursor } = await connect().schedules.list({ name: "digest", limit: 50 });
   * ```
   */
  list(options?: ScheduleListOptions): Promise<{ schedules: ScheduleInfo[]; cursor: string | undefined }>;
  /**
   * Deletes a schedule, and returns false if there was none. The runs that it has made go on.
   *
   * @throws `INVALID_OPTION` for a task's `cron` option that a running node declares.
   * @example
   * ```ts
   * import { connect } from "watchbill";
   *
   * await connect().schedules.delete("digest:17");
   * ```
   */
  delete(id: string, options?: ScheduleWriteOptions): Promise<boolean>;
  /**
   * Stops a schedule's ticks until it is resumed.
   *
   * @throws `NOT_FOUND` if there is no such schedule.
   * @example
   * ```ts
   * import { connect } from "watchbill";
   *
   * await connect().schedules.pause("digest:17");
   * ```
   */
  pause(id: string, options?: ScheduleWriteOptions): Promise<void>;
  /**
   * Undoes a pause. The schedule's `missed` says what becomes of the ticks that fell in it.
   *
   * @throws `NOT_FOUND` if there is no such schedule.
   * @example
   * ```ts
   * import { connect } from "watchbill";
   *
   * await connect().schedules.resume("digest:17");
   * ```
   */
  resume(id: string, options?: ScheduleWriteOptions): Promise<void>;
  /**
   * Makes a run now, even of a paused schedule, and leaves the next tick where it is. If `overlap` is `"skip"` and the last
   * run has not ended, it returns that run's id, and `created` is false.
   *
   * @throws `NOT_FOUND` if there is no such schedule, or `QUEUE_FULL` past `maxWaiting`.
   * @example
   * ```ts
   * import { connect } from "watchbill";
   *
   * const client = connect();
   * const { id } = await client.schedules.trigger("digest:17");
   * await client.result(id);
   * ```
   */
  trigger(id: string, options?: ScheduleWriteOptions): Promise<Enqueued>;
}
