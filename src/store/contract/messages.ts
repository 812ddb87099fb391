import type { Claim } from "./tasks.js";

/** Messages to tasks. A message is read by recording a step that names it: see `StepRecord.message`. */
export interface MessageStore {
  /** Sends messages to one task, in order. It shares its commit with other sends, and wakes the task in that commit. */
  sendMessages(taskId: string, messages: readonly NewMessage[]): Promise<SendResult[]>;
  /** Sends in a caller's transaction, which a refusal leaves usable and unchanged. */
  sendMessageInside(tx: unknown, taskId: string, message: NewMessage): SendResult | Promise<SendResult>;
  /** The oldest unread message of this name. */
  findMessage(task: number, name: string): Promise<FoundMessage | undefined>;
  /** Sets aside a message that does not fit its schema. Gives false if the claim is stale. */
  rejectMessage(claim: Claim, message: number): Promise<boolean>;
}

export const MAX_UNREAD_MESSAGES = 10_000;

export interface NewMessage {
  readonly name: string;
  readonly id: string;
  /** Whether the sender chose the id, and so may use it again much later. */
  readonly hasOwnId: boolean;
  readonly nonce: number;
  readonly value: string;
}

export type SendResult = "created" | "duplicate" | "no-task" | "ended" | "full";

export interface FoundMessage {
  readonly seq: number;
  readonly sentAt: number;
  readonly value: string;
}
