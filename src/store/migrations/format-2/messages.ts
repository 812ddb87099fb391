import type { Ddl } from "./ddl.js";

/** See queue/rounds.ts and the folder messages/. */
export function messages(ddl: Ddl): string[] {
  return [
    // Goes into idempotency keys unless it is 0. It rises with `continueAsNew`, and with a retry from an earlier step.
    "alter table watchbill.tasks add column round integer not null default 0",
    // How often the task has continued as new, and the `seq` of the last child that it had spawned by then.
    "alter table watchbill.tasks add column continuations integer not null default 0",
    "alter table watchbill.tasks add column last_old_child bigint",

    // A message is unread while `forget_at` is null. The row then stays for `keep_ms`, so that its `id` is still known.
    `create table watchbill.messages (
      seq ${ddl.serial}, task bigint not null, sent_at bigint not null, keep_ms bigint not null default 0, forget_at bigint,
      nonce integer not null default 0, name ${ddl.label} not null, id ${ddl.label}, value text, unique (task, id))`,
    ddl.index("messages_unread", "messages (task, name, seq) where forget_at is null"),
    ddl.index("messages_read", "messages (task, forget_at) where forget_at is not null"),
    // The name of the message that a wait is for.
    `alter table watchbill.waits add column message ${ddl.label}`,
    // The task to which a caller's transaction has sent a message.
    "alter table watchbill.wake_ups add column receiver bigint",
  ];
}
