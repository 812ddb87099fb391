import type { Message } from "../definitions/message.js";
import type { StoreAccess } from "../store/access.js";
import { Sender, type SendOptions, type Sent } from "./sender.js";
import { SharedReads } from "./streams/shared-reads.js";
import type { StreamEvent } from "./streams/stream-view.js";
import { type WatchOptions, watch } from "./streams/watch.js";

/** How a client talks to a task, and listens to it. */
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
  /**
   * Yields a task's chunks, progress and states, from its start or past the cursor `after`. It ends after the last state.
   *
   * @throws `NOT_FOUND` if there is no such task, and `WATCH_GAP` if the chunks past the cursor are no longer kept.
   * @example
   * ```ts
   * import { connect } from "watchbill";
   *
   * for await (const event of connect().watch<string>("answer:17")) {
   *   if (event.type === "chunk") process.stdout.write(event.value);
   * }
   * ```
   */
  watch<Chunk = unknown>(id: string, options?: WatchOptions): AsyncIterableIterator<StreamEvent<Chunk>>;
}

export function createMessaging(access: StoreAccess): Messaging {
  const sender = new Sender(access);
  const reads = new SharedReads(access);
  return {
    send: (taskId, message, value, options) => sender.send(taskId, message, value, options),
    watch: ((id, options) => watch(access, reads, id, options)) as Messaging["watch"],
  };
}
