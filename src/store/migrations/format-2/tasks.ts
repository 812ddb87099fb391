import type { Ddl } from "./ddl.js";

export function tasks(ddl: Ddl): string[] {
  return [
    "alter table watchbill.tasks rename column ahead to prefetched",
    // Every enqueue of format 1 names this column, so it now fails before it has written anything. If it failed later, a
    // caller's SQLite transaction could still commit a keyed task that no claim would ever look at.
    "alter table watchbill.tasks rename column trace to trace_context",
    "alter table watchbill.tasks drop column linger_ms",
    // The task is not suspended until its handler has begun more steps than this. See waits/rechecks.ts.
    "alter table watchbill.tasks add column busy_steps integer",
    // The claim during which the task was the only one on its node.
    "alter table watchbill.tasks add column alone_fence integer",
    // The claim in which the task last died, once it has been retried.
    "alter table watchbill.tasks add column retried_fence integer",
    // A join counts as failed if any of its children was rejected.
    `update watchbill.steps set failures = 1 where kind = 'join' and value like '%{"status":"rejected"%'`,
    "drop index watchbill.tasks_by_parent",
    ddl.index("tasks_by_parent", "tasks (parent, seq) where parent is not null"),
  ];
}
