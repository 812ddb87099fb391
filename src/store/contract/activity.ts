/** The last week's attempts, counted by name and by minute. */
export interface ActivityStore {
  /** Adds a process's counts to the fleet's, and deletes some that are over a week old. A repeated batch adds nothing. */
  addActivity(batch: ActivityBatch): Promise<void>;
  /** Each name's sums over the period, busiest first. The sum of all names comes under the empty name. */
  sumActivity(period: ActivityPeriod, limit: number): Promise<NamedActivity[]>;
  /** The sums of these names for each `stepMs` of the period in which anything happened. */
  readActivity(names: readonly string[], period: ActivityPeriod, stepMs: number): Promise<ActivityRow[]>;
}

export const MINUTE_MS = 60_000;
export const HOUR_MS = 3_600_000;
export const ACTIVITY_KEPT_MS = 7 * 24 * HOUR_MS;
export const ALL_NAMES = "";

export interface Activity {
  done: number;
  /** Attempts that failed and left the task to be tried again. */
  failed: number;
  dead: number;
  /** How often a handler was called. `waitMs` is the sum of how long its tasks had been due. */
  starts: number;
  waitMs: number;
  maxWaitMs: number;
  /** How often a handler ended or was suspended. `runMs` is the sum of how long it had run. */
  runs: number;
  runMs: number;
  maxRunMs: number;
}

export const NO_ACTIVITY: Readonly<Activity> = {
  done: 0,
  failed: 0,
  dead: 0,
  starts: 0,
  waitMs: 0,
  maxWaitMs: 0,
  runs: 0,
  runMs: 0,
  maxRunMs: 0,
};

export interface NamedActivity extends Activity {
  readonly name: string;
}

export interface ActivityRow extends NamedActivity {
  /** When its minute, or its step, began. */
  readonly at: number;
}

export interface ActivityBatch {
  /** Identifies the process. */
  readonly writer: string;
  /** Rises by one with each batch of the writer, from 1. */
  readonly number: number;
  readonly minutes: readonly ActivityRow[];
}

/** Both ends fall on a whole minute. A period of whole hours is cheaper to read. */
export interface ActivityPeriod {
  readonly since: number;
  readonly until: number;
}
