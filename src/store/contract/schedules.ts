import type { EnqueueRequest } from "./enqueue.js";

export interface ScheduleStore {
  readSchedules(
    wanted: readonly { name: string; key: string | undefined }[],
  ): Promise<{ now: number; schedules: StoredSchedule[] }>;
  declareSchedule(name: string, spec: string, nextAt: number | null, node: string): Promise<void>;
  tickSchedule(tick: Tick): Promise<void>;
}

export interface StoredSchedule {
  readonly name: string;
  /** Null if the name has no schedule. */
  readonly spec: string | null;
  readonly nextAt: number | null;
  /** Whether the node that wrote this `spec` is still in the fleet. */
  readonly authorIsAlive: number;
  /** A paused schedule stands still. The ticks of that time then count as missed. */
  readonly isPaused: number;
  /** The highest version of the task that a live node has. */
  readonly version: number;
}

export interface Tick {
  readonly spec: string;
  /** The tick applies only if the schedule is still at this time, so only one of several racing nodes succeeds. */
  readonly from: number;
  readonly to: number | null;
  readonly skipIfUnfinished: boolean;
  readonly runs: EnqueueRequest;
}
