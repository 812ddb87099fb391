import { WatchbillError } from "../../base/errors.js";
import { ignore } from "../../base/ignore.js";
import { checkOptions, choice, invalidOption, label, type OptionRules, wholeNumber } from "../../base/options.js";
import { randomNonce, randomText } from "../../base/random.js";
import { encodeValue } from "../../base/values.js";
import { Calendar } from "../../definitions/cron/calendar.js";
import { runIdOf } from "../../definitions/cron/run-id.js";
import { definitionOf, keyOf, tagsOf } from "../../definitions/definition.js";
import { checkTags } from "../../definitions/tags.js";
import type { TaskRef } from "../../definitions/task-ref.js";
import { validate } from "../../definitions/validate.js";
import type { StoreAccess } from "../../store/access.js";
import { isSqliteDatabase } from "../../store/driver-connection.js";
import { CRON_PREFIX, type NewSchedule } from "../../store/contract.js";
import type { Producer } from "../producer.js";
import { toScheduleInfo } from "./schedule-info.js";
import type { ScheduleSettings, Schedules, ScheduleWriteOptions } from "./types.js";

export type { Schedules };

type SetOptions = ScheduleSettings & { input?: unknown };

const SET_OPTIONS: OptionRules<SetOptions> = {
  cron: "value",
  timeZone: "value",
  input: "value",
  overlap: "value",
  missed: "value",
  tags: "value",
  tx: "value",
};
const MAX_PAGE = 1000;

export function createSchedules(access: StoreAccess, producer: Producer): Schedules {
  const { store, calls, random } = access;

  /**
   * Checks a call's arguments with `prepare`, writes them with `send`, and passes the store's answer through `finish`. A
   * better-sqlite3 transaction cannot await, so with one this does all of that, or throws, before it returns.
   */
  function write<Request, Answer, Result>(
    tx: unknown,
    prepare: () => Request | Promise<Request>,
    send: (request: Request) => Answer | Promise<Answer>,
    finish: (answer: Answer) => Result,
  ): Promise<Result> {
    if (isSqliteDatabase(tx)) {
      access.checkWrite(tx);
      const request = prepare();
      if (!(request instanceof Promise)) return Promise.resolve(whenReady(send(request), finish));
      request.catch(ignore);
      throw invalidOption("input", "an asynchronous schema", "a synchronous one with a SQLite database as `tx`");
    }
    return (async () => {
      access.checkWrite(tx);
      if (tx !== undefined) return finish(await whenReady(prepare(), send));
      const sent = whenReady(prepare(), (request) => calls.briefly(async () => send(request)));
      return finish(await access.finishBeforeStop(Promise.resolve(sent)));
    })();
  }

  function toNewSchedule(id: string, task: TaskRef | string, options: SetOptions): NewSchedule | Promise<NewSchedule> {
    if (label("id", id).startsWith(CRON_PREFIX))
      throw invalidOption(
        "id",
        id,
        `an id that does not begin with "${CRON_PREFIX}": those belong to tasks' \`cron\` options`,
      );
    const definition = producer.definitionFor(task);
    const name = definition?.name ?? label("name", task);
    checkOptions("schedules.set", options, SET_OPTIONS);
    const cron = {
      pattern: label("cron", options.cron).trim(),
      timeZone: label("timeZone", options.timeZone ?? "UTC"),
      overlap: choice("overlap", options.overlap ?? "skip", ["skip", "allow"]),
      missed: choice("missed", options.missed ?? "latest", ["skip", "latest", "all"]),
    };
    const calendar = Calendar.of(cron);
    const tags = checkTags("tags", options.tags ?? []);
    const schedule: NewSchedule = {
      id,
      name,
      spec: JSON.stringify(cron),
      input: encodeValue(options.input, "input"),
      tags: JSON.stringify(tags),
      version: definition?.version,
      revision: randomNonce(random),
      firstTickAfter: (now) => calendar.next(now),
    };
    return whenReady(validate(definition?.input, options.input, "input"), (parsed) => {
      // The task's key and tags are not stored, because a deploy may change them. Bad ones would fail every tick.
      if (definition?.key) keyOf(definition, parsed);
      if (definition?.tags) checkTags("tags", [...tags, ...(tagsOf(definition, parsed) ?? [])]);
      return schedule;
    });
  }

  const setPaused = (method: "pause" | "resume", id: string, options: ScheduleWriteOptions = {}): Promise<void> =>
    write(
      options?.tx,
      () => checkCall(method, id, options),
      () => store.setSchedulePaused(id, method === "pause", options.tx),
      (exists) => {
        if (!exists) throw noSuchSchedule(id);
      },
    );

  return {
    set: (id, task, options) =>
      write(
        options?.tx,
        () => toNewSchedule(id, task, options),
        (schedule: NewSchedule) => store.setSchedule(schedule, options.tx),
        toScheduleInfo,
      ),
    async get(id) {
      checkId(id);
      const row = await calls.briefly(() => store.getSchedule(id));
      return row && toScheduleInfo(row);
    },
    async list(options = {}) {
      checkOptions("schedules.list", options, { name: "value", failing: "boolean", limit: "value", cursor: "value" });
      const { name, failing, cursor } = options;
      const limit = wholeNumber("limit", options.limit ?? 100, 1, MAX_PAGE);
      const page = {
        name: name === undefined ? undefined : typeof name === "string" ? label("name", name) : definitionOf(name).name,
        onlyFailing: failing === true,
        afterId: cursor === undefined ? undefined : checkId(cursor, "cursor"),
        limit: limit + 1,
      };
      const rows = await calls.briefly(() => store.listSchedules(page));
      const schedules = rows.slice(0, limit).map(toScheduleInfo);
      return { schedules, cursor: rows.length > limit ? schedules.at(-1)?.id : undefined };
    },
    delete: (id, options = {}) =>
      write(
        options?.tx,
        () => checkCall("delete", id, options),
        () => store.deleteSchedule(id, options.tx),
        (existed) => existed,
      ),
    pause: (id, options) => setPaused("pause", id, options),
    resume: (id, options) => setPaused("resume", id, options),
    trigger: (id, options = {}) =>
      write(
        options?.tx,
        () => {
          checkCall("trigger", id, options);
          return { id, runId: runIdOf(id, randomText(random, 16)), revision: randomNonce(random) };
        },
        (trigger) => store.triggerSchedule(trigger, options.tx),
        (run) => {
          if (!run) throw noSuchSchedule(id);
          return run;
        },
      ),
  };
}

/** Calls `next` at once, unless the value is a promise. */
function whenReady<Value, Result>(
  value: Value | Promise<Value>,
  next: (value: Value) => Result | Promise<Result>,
): Result | Promise<Result> {
  return value instanceof Promise ? value.then(next) : next(value);
}

function checkCall(method: string, id: string, options: ScheduleWriteOptions): void {
  checkId(id);
  checkOptions(`schedules.${method}`, options, { tx: "value" });
}

/** With its prefix, the id of a task's `cron` option may be longer than other ids. */
function checkId(id: string, option = "id"): string {
  const hasPrefix = typeof id === "string" && id.startsWith(CRON_PREFIX) && id !== CRON_PREFIX;
  label(option, hasPrefix ? id.slice(CRON_PREFIX.length) : id);
  return id;
}

function noSuchSchedule(id: string): WatchbillError {
  return new WatchbillError("NOT_FOUND", {
    message: `There is no schedule with the id ${JSON.stringify(id)}.`,
    remedy: `Check the id. A task's \`cron\` option has the id "${CRON_PREFIX}" followed by the task's name.`,
    details: { id },
  });
}
