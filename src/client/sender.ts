import { Batcher } from "../base/batcher.js";
import { WatchbillError } from "../base/errors.js";
import { ignore } from "../base/ignore.js";
import { checkOptions, invalidOption, label } from "../base/options.js";
import { randomNonce, randomText } from "../base/random.js";
import { encodeValue } from "../base/values.js";
import type { CallerTransaction } from "../definitions/caller-transaction.js";
import { type Message, toMessage } from "../definitions/message.js";
import { validate } from "../definitions/validate.js";
import type { StoreAccess } from "../store/access.js";
import { isSqliteDatabase } from "../store/driver-connection.js";
import { MAX_UNREAD_MESSAGES, type NewMessage, type SendResult } from "../store/contract.js";
import { notFound } from "./not-found.js";

export interface SendOptions {
  /** Of the messages to one task that have the same id, only the first is sent. */
  id?: string | undefined;
  /** Your own open transaction. The message is sent only if that commits. */
  tx?: CallerTransaction;
}

export interface Sent {
  /** False if a message with its id had been sent before. */
  readonly created: boolean;
}

interface Draft {
  readonly message: NewMessage;
  /** Set if the schema is asynchronous. */
  readonly checking: Promise<unknown> | undefined;
}

interface Outbox {
  readonly batcher: Batcher<Draft, SendResult | undefined>;
  unanswered: number;
}

/** Implements `send`. One task has one batch on its way at a time, so its messages are stored in the order of the calls. */
export class Sender {
  readonly #access: StoreAccess;
  readonly #outboxes = new Map<string, Outbox>();

  constructor(access: StoreAccess) {
    this.#access = access;
  }

  /** A better-sqlite3 transaction cannot await, so with one this writes, or throws and rolls it back, before it returns. */
  send(taskId: string, kind: Message | string, value: unknown, options: SendOptions = {}): Promise<Sent> {
    const isSynchronous = isSqliteDatabase(options?.tx);
    const begin = (): Sent | Promise<Sent> => {
      checkOptions("send", options, { id: "value", tx: "value" });
      const { id, tx } = options;
      this.#access.checkWrite(tx);
      const draft = this.#draft(toMessage(kind), value, id);
      label("taskId", taskId);
      if (draft.checking && isSynchronous)
        throw invalidOption(
          "message",
          "an asynchronous schema",
          "a synchronous one, or the message's name, with a SQLite database as `tx`",
        );
      const result = tx === undefined ? this.#sendInOrder(taskId, draft) : this.#sendInside(tx, taskId, draft);
      return result instanceof Promise ? result.then((each) => toSent(taskId, each)) : toSent(taskId, result);
    };
    return isSynchronous ? Promise.resolve(begin()) : (async () => begin())();
  }

  #draft({ name, schema }: Message, given: unknown, id: string | undefined): Draft {
    if (given === undefined)
      throw invalidOption("value", given, "another value, such as null: `run.receive` gives undefined for a timeout");
    const { random } = this.#access;
    const message = {
      name,
      id: id === undefined ? randomText(random, 20) : label("id", id),
      hasOwnId: id !== undefined,
      nonce: randomNonce(random),
      value: encodeValue(given, "message"),
    };
    const checked = validate(schema, given, "message");
    const checking = checked instanceof Promise ? checked : undefined;
    checking?.catch(ignore);
    return { message, checking };
  }

  #sendInside(tx: unknown, taskId: string, { message, checking }: Draft): SendResult | Promise<SendResult> {
    const write = () => this.#access.store.sendMessageInside(tx, taskId, message);
    return checking ? checking.then(write) : write();
  }

  async #sendInOrder(taskId: string, draft: Draft): Promise<SendResult> {
    const access = this.#access;
    const outbox = this.#outboxes.get(taskId) ?? {
      batcher: new Batcher(access.clock, (drafts: Draft[]) => this.#sendBatch(taskId, drafts)),
      unanswered: 0,
    };
    this.#outboxes.set(taskId, outbox);
    outbox.unanswered++;
    try {
      const result = await access.finishBeforeStop(outbox.batcher.add(draft, draft.message.value.length));
      // A draft has no result if its schema refused it, and this then throws the schema's error.
      if (!result) await draft.checking;
      return result as SendResult;
    } finally {
      if (--outbox.unanswered === 0) this.#outboxes.delete(taskId);
    }
  }

  async #sendBatch(taskId: string, drafts: readonly Draft[]): Promise<(SendResult | undefined)[]> {
    const { store, calls } = this.#access;
    const checks = await Promise.allSettled(drafts.map(async ({ checking }) => checking));
    const messages = drafts.filter((_, index) => checks[index]?.status === "fulfilled").map(({ message }) => message);
    const results = messages.length > 0 ? await calls.briefly(() => store.sendMessages(taskId, messages)) : [];
    let next = 0;
    return checks.map(({ status }) => (status === "fulfilled" ? results[next++] : undefined));
  }
}

function toSent(id: string, result: SendResult): Sent {
  if (result === "no-task") throw notFound(id);
  if (result === "ended")
    throw new WatchbillError("TASK_ENDED", {
      message: `Task ${JSON.stringify(id)} has ended, so the message was not sent.`,
      remedy: "If the task is dead or cancelled, retry it and then send again.",
      details: { id },
    });
  if (result === "full")
    throw new WatchbillError("MAILBOX_FULL", {
      message: `Task ${JSON.stringify(id)} has its limit of ${MAX_UNREAD_MESSAGES} unread messages, so this one was not sent.`,
      remedy:
        "Send again once it has caught up, and check that its handler receives every kind of message that it is sent.",
      details: { id, maxUnread: MAX_UNREAD_MESSAGES },
    });
  return { created: result === "created" };
}
