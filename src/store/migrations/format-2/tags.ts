import type { Ddl } from "./ddl.js";

/** See the folder tags/. */
export function tags(ddl: Ddl): string[] {
  const trigger = ddl.isPostgres
    ? [
        `create function watchbill.index_tags() returns trigger language plpgsql as $$ begin
          insert into watchbill.tags (tag, task) select distinct value, new.seq from json_array_elements_text(new.tags::json);
          return null;
        end $$`,
        `create trigger task_tagged after insert on watchbill.tasks for each row when (new.tags is not null)
          execute function watchbill.index_tags()`,
      ]
    : [
        `create trigger watchbill.task_tagged after insert on watchbill.tasks when new.tags is not null begin
          insert into watchbill.tags (tag, task) select distinct value, new.seq from json_each(new.tags);
        end`,
      ];
  return [
    // A JSON array, or null for a task that has no tags.
    "alter table watchbill.tasks add column tags text",
    // Set until a node has applied the task's `tags` option to its input. The number changes whenever the input does.
    "alter table watchbill.tasks add column needs_tags integer",
    ddl.index("tasks_needing_tags", "tasks (name, seq) where needs_tags is not null"),
    "alter table watchbill.task_types add column has_tags integer",
    // The name's tasks below this `seq` may be older than its `tags` option. Null stands for all of them.
    "alter table watchbill.task_types add column untagged_before bigint",
    `create table watchbill.tags (tag ${ddl.label} not null, task bigint not null, primary key (tag, task))
      ${ddl.isPostgres ? "with (vacuum_truncate = off)" : "without rowid"}`,
    ddl.index("tags_by_task", "tags (task)"),
    ...trigger,
  ];
}
