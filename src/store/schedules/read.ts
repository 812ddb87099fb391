import type { Fleet, SchedulePage, ScheduleRow } from "../contract.js";
import { isPaused } from "../limits/pauses.js";
import { flag, isKey } from "../sql/fragments.js";
import { type Operation, type Query, q } from "../sql/query.js";
import { firstDueAt } from "./due.js";

/** `schedules` selects from the table in the order of its ids, and is bounded before anything is joined to it. */
function withLastRuns<Row>(schedules: Query, alsoColumns: Query): Query<Row> {
  return q`
    select s.id, s.name, s.spec, s.tags, s.paused, s.next_at, s.skipped, s.error, l.id as last_id, l.at as last_at,
      coalesce(t.state, l.state) as last_state, coalesce(t.ended_at, l.ended_at) as last_ended_at,
      ${flag(q`t.seq is not null`)} as last_is_kept ${alsoColumns}
    from (select * from watchbill.schedules ${schedules}) s
    left join watchbill.last_runs l on l.schedule ${isKey(q`s.id`)}
    left join watchbill.tasks t on t.seq ${isKey(q`l.task`)} order by s.id`;
}

export const scheduleById = (id: string): Query<ScheduleRow> => withLastRuns(q`where id = ${id}`, q`, s.input`);

export const firstSchedules = (limit: number): Query<Omit<ScheduleRow, "input">> =>
  withLastRuns(q`order by id limit ${limit}`, q``);

export function* getSchedule(id: string): Operation<ScheduleRow | undefined> {
  return (yield* scheduleById(id))[0];
}

export function* listSchedules({ name, onlyFailing, afterId = "", limit }: SchedulePage): Operation<ScheduleRow[]> {
  const isFailing = onlyFailing ? q`and error is not null` : q``;
  const ofName = name === undefined ? q`order by id` : q`and name ${isKey(q`${name}`)} order by name, id`;
  return yield* withLastRuns<ScheduleRow>(q`where id > ${afterId} ${isFailing} ${ofName} limit ${limit}`, q`, s.input`);
}

export const FAILING_SCHEDULES = q<Fleet["failingSchedules"][number]>`
  select id, error from watchbill.schedules where error is not null order by id limit 2`;

const NEXT_NAME = q`select name from watchbill.schedules where due_at is not null`;

/** It hops from name to name along the index, so its cost does not grow with the schedules of a name. */
export const FIRST_TICKS = q<Fleet["firstTicks"][number]>`
  with recursive names (name) as (
    select (${NEXT_NAME} order by name limit 1)
    union all select (${NEXT_NAME} and name > names.name order by name limit 1) from names where name is not null)
  select name, ${firstDueAt(q`names.name`, q`s.declared_by is null`)} as due_at from names
  where name is not null and not ${isPaused(q`names.name`)}`;
