// The views `watchbill_enqueue` and `watchbill_send`, for callers on SQLite that have only SQL. An insert into one does what
// the library does in a caller's transaction (queue/enqueue.ts, messages/send.ts). They run in the caller's own copy of
// SQLite, so they use only what 3.38 has built in. Stored SQL cannot change without a migration, so they spell their limits
// out, and tests hold them to the library's.

const NOW = "(select now from watchbill.clock)";
/** Never 0, which marks the runs of schedules. */
const NONCE = "1 + abs(random() % 2147483646)";

const toMs = (time: string): string => `cast(round((julianday(${time}) - 2440587.5) * 86400000) as integer)`;
const bytesOf = (text: string): string => `length(cast(${text} as blob))`;

/** `abort` undoes the caller's statement, and leaves its transaction open. The message can only be a constant. */
const refuse = (condition: string, message: string): string => `select raise(abort, '${message}') where ${condition};`;

/** JavaScript counts a character of four bytes as two. Their first bytes are F0 to F4, which no other character has. */
function isLabel(value: string): string {
  const stripped = ["f0", "f1", "f2", "f3", "f4"].reduce((text, byte) => `replace(${text}, x'${byte}', '')`, value);
  return `(typeof(${value}) in ('text', 'integer') and instr(cast(${value} as blob), x'00') = 0
    and length(${value}) + ${bytesOf(value)} - ${bytesOf(stripped)} between 1 and 255)`;
}

const checkLabel = (column: string, presence: "required" | "optional"): string =>
  refuse(
    `${presence === "optional" ? `new.${column} is not null and ` : ""}not ${isLabel(`new.${column}`)}`,
    `INVALID_OPTION: \`${column}\` must be text of 1 to 255 characters, without NUL.`,
  );

const isJson = (value: string): string => `(case when typeof(${value}) = 'blob' then 0 else json_valid(${value}) end)`;

function checkValue(column: string): string {
  const value = `new.${column}`;
  return [
    refuse(
      `${value} is not null and not ${isJson(value)}`,
      `INVALID_INPUT: \`${column}\` is not JSON text. Make it with json_object() or json_quote().`,
    ),
    refuse(
      `${bytesOf(`json(${value})`)} > 1048576`,
      `VALUE_TOO_LARGE: \`${column}\` is larger than the limit of 1 MiB. Keep large data in a table, and pass its key.`,
    ),
    refuse(
      `exists (select 1 from json_tree(${value}) j
        where j.type in ('integer', 'real') and j.atom not between -9007199254740991 and 9007199254740991)`,
      `INVALID_INPUT: \`${column}\` has a number beyond 9007199254740991, which JavaScript would round. Pass it as text.`,
    ),
  ].join("\n");
}

/** The stored form of plain JSON, in which the key `$wb` may be spelt with escapes. See base/values.ts. */
const encoded = (value: string): string => `
  case when instr(${value}, '"$wb"') or instr(${value}, '\\u00')
    then '{"$wb":"JSON","v":' || json(${value}) || '}' else json(${value}) end`;

const declared = (column: string): string =>
  `(select k.${column} from watchbill.task_types k where k.name = cast(new.name as text))`;

const WITH_SAME_ID = "select 1 from watchbill.tasks t where t.id = cast(new.id as text)";

/** `julianday` would also take a bare number, or a time of day, and would move 30 February into March. */
const RUN_AT = `case typeof(new.run_at) when 'integer' then new.run_at when 'text' then
  case when date(substr(new.run_at, 1, 10), '+0 days') = substr(new.run_at, 1, 10) then ${toMs("new.run_at")} end end`;

// The inserts test for what exists themselves, because a caller's `insert or replace` would override their `on conflict`.
const ENQUEUE = `
  create trigger watchbill.enqueue_inserted instead of insert on watchbill.enqueue begin
    ${checkLabel("name", "required")}
    ${checkLabel("id", "optional")}
    ${checkLabel("key", "optional")}
    ${checkValue("input")}
    ${refuse(
      "new.priority is not null and (typeof(new.priority) <> 'integer' or new.priority not between -2147483647 and 2147483647)",
      "INVALID_OPTION: `priority` must be a whole number from -2147483647 to 2147483647.",
    )}
    ${refuse(
      "new.delay is not null and new.run_at is not null",
      "INVALID_OPTION: `delay` and `run_at` cannot be used together. Leave one of them out.",
    )}
    ${refuse(
      "new.delay is not null and (typeof(new.delay) not in ('integer', 'real') or new.delay not between 0 and 3153600000000)",
      "INVALID_OPTION: `delay` must be a number of milliseconds, from zero to 100 years.",
    )}
    ${refuse(
      `new.run_at is not null and not coalesce(${RUN_AT} between -8640000000000000 and 8640000000000000, false)`,
      "INVALID_OPTION: `run_at` must be milliseconds since 1970, or text such as 2030-01-31T09:00Z.",
    )}
    ${refuse(
      `case when new.tags is null then false when not ${isJson("new.tags")} then true when json_type(new.tags) <> 'array' then true
        else (select count(distinct j.value) > 16 or max(j.type <> 'text' or not ${isLabel("j.value")}) from json_each(new.tags) j) end`,
      "INVALID_OPTION: `tags` must be a JSON array of up to 16 strings, each of 1 to 255 characters.",
    )}
    ${refuse(
      `exists (${WITH_SAME_ID} and t.name <> cast(new.name as text))`,
      "ID_CONFLICT: The id belongs to a task with another name. Ids are shared by all task names: begin yours with the name.",
    )}
    ${refuse(
      `(select o.used from watchbill.occupancy o where o.name = 'tasks ' || new.name) >= coalesce(${declared("max_waiting")}, 1000000)
        and not exists (${WITH_SAME_ID})`,
      "QUEUE_FULL: As many tasks of this name wait as its `maxWaiting` allows. Try again later, add workers, or raise it.",
    )}
    insert into watchbill.dirty_keys (name, key) select new.name, new.key where new.key is not null;
    insert into watchbill.tasks (id, nonce, rank, input, key, name, version, state, created_at, scheduled_at, run_at, tags, needs_tags)
    select coalesce(new.id, printf('%x', r.now) || lower(hex(randomblob(8)))), ${NONCE}, -coalesce(new.priority, 0),
      coalesce(${encoded("new.input")}, '{"$wb":"undefined"}'), new.key, new.name, coalesce(${declared("version")}, 1),
      case when r.due > r.now then 'scheduled' else 'waiting' end, r.now, r.due, r.due,
      (select nullif(json_group_array(distinct j.value), '[]') from json_each(new.tags) j),
      case when ${declared("has_tags")} = 1 then ${NONCE} end
    from (select c.now, coalesce(${RUN_AT}, c.now + cast(round(coalesce(new.delay, 0)) as integer)) as due from watchbill.clock c) r
    where not exists (${WITH_SAME_ID});
  end`;

const RECEIVER = "from watchbill.tasks t where t.id = cast(new.task_id as text)";
const IS_NEW = "not exists (select 1 from watchbill.messages m where m.task = t.seq and m.id = cast(new.id as text))";

const SEND = `
  create trigger watchbill.send_inserted instead of insert on watchbill.send begin
    ${checkLabel("task_id", "required")}
    ${checkLabel("name", "required")}
    ${checkLabel("id", "optional")}
    ${refuse("new.value is null", "INVALID_OPTION: `value` cannot be NULL. Give JSON text, such as ''null''.")}
    ${checkValue("value")}
    ${refuse(`not exists (select 1 ${RECEIVER})`, "NOT_FOUND: There is no task with this `task_id`. Check the id.")}
    ${refuse(
      `exists (select 1 ${RECEIVER} and t.ended_at is not null and ${IS_NEW})`,
      "TASK_ENDED: The task has ended. If it is dead or cancelled, retry it and then send again.",
    )}
    ${refuse(
      `exists (select 1 ${RECEIVER} and ${IS_NEW}
        and (select count(*) from watchbill.messages m where m.task = t.seq and m.forget_at is null) >= 10000)`,
      "MAILBOX_FULL: The task has its limit of 10000 unread messages. Send again once it has caught up.",
    )}
    insert into watchbill.wake_ups (due_at, receiver) select 0, t.seq ${RECEIVER} and ${IS_NEW};
    insert into watchbill.messages (task, sent_at, keep_ms, nonce, name, id, value)
    select t.seq, ${NOW}, case when new.id is null then 0 else 604800000 end, ${NONCE}, new.name, new.id, ${encoded("new.value")}
    ${RECEIVER} and ${IS_NEW};
  end`;

/** A view that has no rows, and is only there to be inserted into. */
const inbox = (name: string, columns: readonly string[]): string =>
  `create view watchbill.${name} (${columns.join(", ")}) as select ${columns.map(() => "null").join(", ")} where false`;

/**
 * These come before the rest of format 2. The application's triggers may name them already, and SQLite refuses to alter
 * any table while a trigger names something that does not exist.
 */
export const SQL_INBOXES = [
  inbox("enqueue", ["name", "input", "id", "delay", "run_at", "priority", "key", "tags"]),
  inbox("send", ["task_id", "name", "value", "id"]),
];

export const SQL_VIEWS = [
  // A store on simulated time replaces this view.
  `create view watchbill.clock (now) as select ${toMs("'now'")}`,
  ENQUEUE,
  SEND,
];
