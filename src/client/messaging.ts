import type { Message } from "../definitions/message.js";
import type { StoreAccess } from "../store/access.js";
import { Sender, type SendOptions, type Sent } from "./sender.js";

/** How a client talks to a task that has not ended. */
export interface Messaging {
  /**
   * Sends a message to a task, for its `run.receive`, and resolves once the message is on disk.
   *
   * @throws `INVALID_INPUT` if the value does not fit the schema, `NOT_FOUND` or `TASK_ENDED` if there is no task to
   * receive it, `MAILBOX_FULL` at 10,000 unread messages, or `STORE_UNAVAILABLE`.
   * @example
   * ```ts
   * import { connect, message } from "watchbill";
   *
   * const approval = message<{ ok: boolean }>("approval");
   * await connect().send("refund:17", approval, { ok: true }, { id: "click:81" });
   * ```
   */
  send<Value = unknown>(
    taskId: string,
    message: Message<Value, unknown> | string,
    value: NoInfer<Value>,
    options?: SendOptions,
  ): Promise<Sent>;
}

export function createMessaging(access: StoreAccess): Messaging {
  const sender = new Sender(access);
  return {
    send: (taskId, message, value, options) => sender.send(taskId, message, value, options),
  };
}
