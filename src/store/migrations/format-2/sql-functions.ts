// `watchbill.enqueue` and `watchbill.send`, for callers on PostgreSQL that have only SQL. Each does what the library does in
// a caller's transaction (queue/enqueue.ts, messages/send.ts), and leaves a row for sql-api/relay.ts in place of a NOTIFY.
// A stored function cannot change without a migration, so these spell their limits out, and tests hold them to the library's.

const NOW = "floor(date_part('epoch', clock_timestamp()) * 1000)::bigint";
/** Never 0, which marks the runs of schedules. */
const NONCE = "1 + floor(random() * 2147483646)::integer";

/**
 * The two run with their owner's rights, so a caller needs none on the tables. The search path keeps a caller's own
 * functions, operators and temporary tables out. A plan outlasts the time when the tables were small, hence the index scans.
 */
const AS_OWNER = `language plpgsql security definer
  set search_path = pg_catalog, pg_temp set enable_seqscan = off set enable_bitmapscan = off set jit = off`;
const HELPER = "language plpgsql set search_path = pg_catalog, pg_temp";

/** Drivers show a message more readily than a hint, so the remedy is in the message, as in the library's errors. */
const fail = (code: string, condition: string, message: string, ...values: string[]): string =>
  `raise exception using errcode = '${condition}', message = format(${[`'${code}: ${message}'`, ...values].join(", ")});`;
const invalid = (message: string, ...values: string[]): string =>
  fail("INVALID_OPTION", "invalid_parameter_value", message, ...values);

/** JavaScript counts a character of four bytes as two. */
const CHECK_LABEL = `
  create function watchbill.check_label(subject text, value text) returns void ${HELPER} as $$
  begin
    if octet_length(value) between 1 and 255 then return; end if;
    if length(value) between 1 and 255 then
      if length(value) + (select count(*) from regexp_split_to_table(value, '') c where octet_length(c) = 4) <= 255 then
        return;
      end if;
    end if;
    ${invalid("`%s` cannot be %L. Give text of 1 to 255 characters.", "subject", "left(value, 60)")}
  end $$`;

/** The stored form of plain JSON. See base/values.ts. */
const ENCODE_VALUE = `
  create function watchbill.encode_value(subject text, value jsonb) returns text ${HELPER} as $$
  declare
    encoded text := value::text;
  begin
    if octet_length(encoded) > 1048576 then
      ${fail("VALUE_TOO_LARGE", "program_limit_exceeded", "`%s` is larger than the limit of 1 MiB. Keep large data in a table, and pass its key.", "subject")}
    end if;
    if encoded ~ '[0-9]{16}' and jsonb_path_exists(value, 'strict $.** ? (@ > 9007199254740991 || @ < -9007199254740991)') then
      ${fail("INVALID_INPUT", "numeric_value_out_of_range", "`%s` has a number beyond 9007199254740991, which JavaScript would round. Pass it as text.", "subject")}
    end if;
    return case when strpos(encoded, '"$wb"') = 0 then encoded else '{"$wb":"JSON","v":' || encoded || '}' end;
  end $$`;

/**
 * Whether one more task fits, by the rule of limits/capacity.ts. A row that held a new count would stay locked until the
 * caller commits, so the count is kept in a setting that lasts for the transaction, and a node renews the shared one.
 */
const HAS_ROOM = `
  create function watchbill.has_room(task_name text, most bigint) returns boolean ${HELPER} as $$
  declare
    last_seq bigint := coalesce(pg_sequence_last_value('watchbill.tasks_seq_seq'), 0);
    queue text := 'watchbill' || ' ' || task_name;
    allowed jsonb;
    waiting bigint;
  begin
    if last_seq < coalesce((
      select o.counted_at_seq + case when o.used < most then greatest((most - o.used) / 16, most / 100) else 0 end
      from watchbill.occupancy o where o.name = 'tasks ' || task_name), most) then
      return true;
    end if;
    allowed := coalesce(nullif(current_setting('watchbill_room.allowed', true), ''), '{}');
    if last_seq < (allowed ->> queue)::bigint then return true; end if;
    waiting := (select count(*) from watchbill.tasks t where t.state = 'waiting' and t.name = task_name and t.resuming = 0)
      + (select count(*) from watchbill.tasks t where t.state = 'scheduled' and t.name = task_name and t.resuming = 0);
    if waiting >= most then return false; end if;
    allowed := allowed || jsonb_build_object(queue, last_seq + greatest((most - waiting) / 16, most / 100));
    perform set_config('watchbill_room.allowed', allowed::text, true);
    return true;
  end $$`;

const ENQUEUE = `
  create function watchbill.enqueue(
    name text, input jsonb default null, id text default null, delay interval default null, run_at timestamptz default null,
    priority integer default 0, key text default null, tags text[] default null
  ) returns text ${AS_OWNER} as $$
  #variable_conflict use_column
  declare
    now_ms bigint := ${NOW};
    new_nonce integer := ${NONCE};
    new_id text := coalesce(id, to_hex(now_ms) || right(replace(gen_random_uuid()::text, '-', ''), 15));
    new_input text := coalesce(watchbill.encode_value('input', input), '{"$wb":"undefined"}');
    new_tags text[];
    due_ms bigint := now_ms;
    declared record;
    most bigint;
    fits boolean;
    new_seq bigint;
    other_name text;
  begin
    perform watchbill.check_label('name', enqueue.name);
    if enqueue.id is not null then perform watchbill.check_label('id', enqueue.id); end if;
    if enqueue.key is not null then perform watchbill.check_label('key', enqueue.key); end if;
    if priority < -2147483647 then ${invalid("`priority` cannot be %s. Give a whole number from -2147483647 up.", "priority")} end if;
    if delay is not null and enqueue.run_at is not null then
      ${invalid("`delay` and `run_at` cannot be used together. Leave one of them out.")}
    elsif delay is not null then
      if delay not between interval '0' and interval '100 years' then
        ${invalid("`delay` cannot be %s. Give an interval from zero to 100 years.", "delay")}
      end if;
      due_ms := now_ms + ceil(extract(epoch from delay) * 1000);
    elsif enqueue.run_at is not null then
      if abs(date_part('epoch', enqueue.run_at)) > 8640000000000 then
        ${invalid("`run_at` cannot be %s. Give a finite time.", "enqueue.run_at")}
      end if;
      due_ms := floor(extract(epoch from enqueue.run_at) * 1000);
    end if;
    if cardinality(enqueue.tags) > 0 then
      new_tags := array(select tag from unnest(enqueue.tags) with ordinality given (tag, place) group by tag order by min(place));
      if cardinality(new_tags) > 16 then ${invalid("`tags` cannot have %s items. Give up to 16.", "cardinality(new_tags)")} end if;
      perform watchbill.check_label('tags', tag) from unnest(new_tags) tag;
    end if;

    select k.version, k.max_waiting, k.has_tags into declared from watchbill.task_types k where k.name = enqueue.name;
    most := coalesce(declared.max_waiting, 1000000);
    fits := watchbill.has_room(enqueue.name, most);
    -- The insert goes first, because a look-up would make SERIALIZABLE transactions abort each other.
    loop
      if fits then
        insert into watchbill.tasks (id, nonce, rank, input, key, name, version, state, created_at, scheduled_at, run_at, tags, needs_tags)
        values (new_id, new_nonce, -coalesce(priority, 0), new_input, enqueue.key, enqueue.name, coalesce(declared.version, 1),
          case when due_ms > now_ms then 'scheduled' else 'waiting' end, now_ms, due_ms, due_ms, to_json(new_tags)::text,
          case when declared.has_tags = 1 then new_nonce end)
        on conflict (id) do nothing returning seq into new_seq;
        exit when new_seq is not null;
      end if;
      select t.name into other_name from watchbill.tasks t where t.id = new_id;
      exit when other_name = enqueue.name;
      if other_name is not null then
        ${fail("ID_CONFLICT", "unique_violation", "The id %L belongs to another task, named %L. Ids are shared by all task names: begin yours with the name.", "new_id", "other_name")}
      elsif not fits then
        ${fail("QUEUE_FULL", "configuration_limit_exceeded", "%L has no room: at most %s of its tasks may wait. Try again later, add workers, or raise `maxWaiting`.", "enqueue.name", "most")}
      end if;
    end loop;
    if new_seq is not null and enqueue.key is not null then
      insert into watchbill.dirty_keys (name, key) values (enqueue.name, enqueue.key);
    end if;
    -- Also written for a task that was there, because a commit that writes nothing does not wait for a standby.
    insert into watchbill.sql_hints (name, task) values (enqueue.name, case when due_ms <= now_ms then new_seq end);
    return new_id;
  end $$`;

const SEND = `
  create function watchbill.send(task_id text, name text, value jsonb, id text default null) returns boolean ${AS_OWNER} as $$
  #variable_conflict use_column
  declare
    now_ms bigint := ${NOW};
    new_value text := watchbill.encode_value('value', value);
    addressee record;
  begin
    perform watchbill.check_label('task_id', task_id), watchbill.check_label('name', send.name);
    if send.id is not null then perform watchbill.check_label('id', send.id); end if;
    if new_value is null then ${invalid("`value` cannot be NULL. Give JSON, such as ''null''.")} end if;
    select t.seq, t.ended_at into addressee from watchbill.tasks t where t.id = task_id;
    if not found then ${fail("NOT_FOUND", "no_data_found", "There is no task with the id %L. Check the id.", "task_id")} end if;

    insert into watchbill.sql_hints (name) values (null);
    insert into watchbill.messages (task, sent_at, keep_ms, nonce, name, id, value)
    select addressee.seq, now_ms, case when send.id is null then 0 else 604800000 end, ${NONCE}, send.name, send.id, new_value
    where addressee.ended_at is null
      and (select count(*) from watchbill.messages m where m.task = addressee.seq and m.forget_at is null) < 10000
    on conflict (task, id) do nothing;
    if found then
      insert into watchbill.wake_ups (due_at, receiver) values (now_ms, addressee.seq);
      return true;
    elsif exists (select from watchbill.messages m where m.task = addressee.seq and m.id = send.id) then
      return false;
    elsif addressee.ended_at is not null then
      ${fail("TASK_ENDED", "object_not_in_prerequisite_state", "Task %L has ended. If it is dead or cancelled, retry it and then send again.", "task_id")}
    end if;
    ${fail("MAILBOX_FULL", "configuration_limit_exceeded", "Task %L has its limit of 10000 unread messages. Send again once it has caught up.", "task_id")}
  end $$`;

export const SQL_FUNCTIONS = [
  // `name` is null for a message, and `task` is null unless the task is new and ready to start.
  `create table watchbill.sql_hints (seq bigint generated always as identity primary key, task bigint, name text collate "C")
    with (vacuum_truncate = off)`,
  CHECK_LABEL,
  ENCODE_VALUE,
  HAS_ROOM,
  ENQUEUE,
  SEND,
  // PostgreSQL lets everybody call a new function.
  "revoke execute on function watchbill.enqueue, watchbill.send from public",
];
