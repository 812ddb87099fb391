import type { Clock } from "../../base/clock.js";
import { messageOf } from "../../base/message-of.js";
import { decodeValue } from "../../base/values.js";
import { Calendar } from "../../definitions/cron/calendar.js";
import { runIdOf } from "../../definitions/cron/run-id.js";
import { keyOf, type TaskDefinition, tagsOf } from "../../definitions/definition.js";
import { checkTags } from "../../definitions/tags.js";
import type { CronOptions } from "../../definitions/task-options.js";
import { validate } from "../../definitions/validate.js";
import type { DueSchedule, ScheduleFailure, Tick } from "../../store/contract.js";

/** One batch stops at whichever it reaches first. `counted` bounds the time for which it holds the event loop. */
const BATCH = { runs: 2000, characters: 8_000_000, counted: 1000 } as const;
/** After a long outage of a fast schedule, no more ticks than this are counted as skipped. */
const MAX_COUNTED = 1000;
/** How long a batch waits for asynchronous schemas. */
const SCHEMA_PATIENCE_MS = 1000;
const MAX_ERROR_LENGTH = 500;

export interface PlannedTick extends Tick {
  readonly definition: TaskDefinition;
  /** The version of its runs. */
  readonly version: number;
  /** False if a node has yet to work out the key and the tags of its runs. */
  readonly isChecked: boolean;
}

export interface Plan {
  readonly ticks: PlannedTick[];
  /** Schedules whose times this node cannot work out, as when it does not know their zone. */
  readonly failures: ScheduleFailure[];
}

interface Times {
  readonly runAt: readonly number[];
  /** How many ticks have passed, with or without a run. */
  readonly passed: number;
  readonly nextAt: number | null;
  readonly skipsOverlap: boolean;
}

/** What a task's definition makes of a schedule's input. It is empty if the input was not checked. */
interface Checked {
  readonly key?: string | undefined;
  readonly tags?: readonly string[];
  readonly error?: string;
}

/** Works out the runs of due schedules. Those that do not fit in one batch are left out, and stay due. */
export async function planTicks(
  due: readonly DueSchedule[],
  now: number,
  parts: { definitionOf: (name: string) => TaskDefinition; clock: Clock },
): Promise<Plan> {
  const known = new Map<string, Times>();
  const used = { runs: 0, characters: 0, counted: 0 };
  const timed: { schedule: DueSchedule; definition: TaskDefinition; times: Times }[] = [];
  const failures: ScheduleFailure[] = [];
  for (const schedule of due) {
    if (used.runs >= BATCH.runs || used.characters >= BATCH.characters || used.counted >= BATCH.counted) break;
    try {
      const identity = `${schedule.nextAt} ${schedule.spec}`;
      const times = known.get(identity) ?? timesOf(schedule, now);
      if (!known.has(identity)) used.counted += times.passed;
      known.set(identity, times);
      used.runs += times.runAt.length;
      used.characters += times.runAt.length * schedule.input.length;
      timed.push({ schedule, definition: parts.definitionOf(schedule.name), times });
    } catch (error) {
      failures.push(failureOf(schedule, error));
    }
  }

  // A schema that does not answer must not hold the batch up. Its run is then checked, and gets its key, when it is claimed.
  let cancelTimer = (): void => {};
  const tooLate = new Promise<Checked>((resolve) => {
    cancelTimer = parts.clock.after(SCHEMA_PATIENCE_MS, () => resolve({}));
  });
  const ticks = timed.map(async ({ schedule, definition, times }) =>
    toTick(schedule, definition, times, await Promise.race([check(schedule, definition), tooLate])),
  );
  return { ticks: await Promise.all(ticks).finally(cancelTimer), failures };
}

function timesOf({ spec, nextAt }: DueSchedule, now: number): Times {
  const cron = JSON.parse(spec) as Required<CronOptions>;
  const calendar = Calendar.of(cron);
  return {
    runAt: calendar.due(nextAt, now, cron.missed),
    passed: calendar.count(nextAt, now, MAX_COUNTED),
    nextAt: calendar.next(now),
    skipsOverlap: cron.overlap === "skip",
  };
}

async function check({ input, tags, version }: DueSchedule, definition: TaskDefinition): Promise<Checked> {
  // Input that was written for newer code is left to the nodes that have that code.
  if (version > definition.version) return {};
  try {
    const parsed = await validate(definition.input, decodeValue(input), "input");
    const allTags = [...(JSON.parse(tags) as string[]), ...(tagsOf(definition, parsed) ?? [])];
    return { key: definition.key && keyOf(definition, parsed), tags: checkTags("tags", allTags) };
  } catch (error) {
    return { error: describe(error) };
  }
}

function toTick(schedule: DueSchedule, definition: TaskDefinition, times: Times, checked: Checked): PlannedTick {
  const { id, revision, input } = schedule;
  const { key, tags = JSON.parse(schedule.tags) as string[], error } = checked;
  const isSkipped = error !== undefined || (times.skipsOverlap && schedule.isRunning === 1);
  const runs = (isSkipped ? [] : times.runAt).map((at) => {
    return { id: runIdOf(id, new Date(at).toISOString()), nonce: 0, priority: 0, input, key, tags, at };
  });
  const version = Math.max(definition.version, schedule.version);
  const isChecked = checked.tags !== undefined || runs.length === 0;
  const skipped = times.passed - runs.length;
  return { id, revision, definition, version, isChecked, key, runs, error, nextAt: times.nextAt, skipped };
}

export function failureOf({ id, revision }: { id: string; revision: number }, error: unknown): ScheduleFailure {
  return { id, revision, error: describe(error) };
}

/** An error's message as text that both databases can store. */
const describe = (error: unknown): string =>
  messageOf(error)
    .slice(0, MAX_ERROR_LENGTH)
    .replace(/[\0\p{Surrogate}]/gu, "\uFFFD");
