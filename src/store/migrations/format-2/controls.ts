import type { Ddl } from "./ddl.js";

/** See admin/controls.ts, admin/cascades.ts and limits/key-cancels.ts. */
export function controls(ddl: Ddl): string[] {
  return [
    `create table watchbill.controls (
      task bigint not null, position integer not null, kind text not null, nonce integer not null, fence integer not null,
      at bigint not null, primary key (task, position))`,
    `insert into watchbill.controls (task, position, kind, nonce, fence, at)
      select seq, 1, 'cancelled', coalesce(control_nonce, 0), fence, ended_at from watchbill.tasks where state = 'cancelled'`,
    "alter table watchbill.tasks drop column control_nonce",
    `create table watchbill.cascades (
      nonce integer not null, task bigint not null, kind text not null, undoes integer, after_child bigint not null,
      touched_at bigint not null, primary key (nonce, task))`,
    ddl.index("cascades_by_task", "cascades (task)"),
    `create table watchbill.key_cancels (
      seq ${ddl.serial}, name ${ddl.label} not null, key ${ddl.label} not null, state text, last_task bigint not null,
      nonce integer not null, at bigint not null, tag ${ddl.label}, parent bigint, since bigint, until bigint)`,
    ddl.index("key_cancels_by_key", "key_cancels (name, key)"),
    "alter table watchbill.tasks add column after_key_cancel bigint",
  ];
}
