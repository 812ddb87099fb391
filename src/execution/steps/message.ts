import type { Duration } from "../../base/duration.js";
import { hasCode } from "../../base/errors.js";
import { checkOptions } from "../../base/options.js";
import { decodeValue, encodeValue } from "../../base/values.js";
import { toErrorData } from "../../definitions/error-data.js";
import { type Message, toMessage } from "../../definitions/message.js";
import { validate } from "../../definitions/validate.js";
import type { FoundMessage, StoredStep, WaitTarget } from "../../store/contract.js";
import type { Step, StepExecutor, StepHost, Wait, WaitEvent } from "./step.js";
import { eventStep } from "./time.js";
import { validateForWait } from "./wait-schema.js";

/** A schema's output is recorded, so no replay checks the message again. If that cannot be stored, the message itself is. */
type Recorded = { readonly parsed: unknown } | { readonly sent: unknown };

/** The messages that each attempt has received, or is receiving. Two of its waits may have found the same one. */
const takenByAttempt = new WeakMap<StepHost, Set<number>>();

/** `run.receive`. `onTake` is told the message's name before the wait begins. */
export function receiveStep(
  host: StepHost,
  given: Message | string,
  options: { timeout?: Duration | undefined },
  onTake: (source: string) => void,
): StepExecutor {
  checkOptions("receive", options, { timeout: "value" });
  const message = toMessage(given);
  onTake(`message ${message.name}`);
  return eventStep(
    options.timeout,
    () => encodeValue({ message: message.name }, "message"),
    (step) => new MessageWait(host, step, message),
  );
}

/** What the handler gets for a recorded value. */
export function messageResult(value: unknown, given: Message | string): unknown {
  const recorded = value as Recorded | undefined;
  return (
    recorded && ("parsed" in recorded ? recorded.parsed : validate(toMessage(given).schema, recorded.sent, "message"))
  );
}

class MessageWait implements Wait {
  readonly deadline: number | null;
  readonly #host: StepHost;
  readonly #step: Step;
  readonly #message: Message;
  #hasReportedRejection = false;

  constructor(host: StepHost, step: Step, message: Message) {
    this.deadline = step.stored?.wakeAt ?? null;
    this.#host = host;
    this.#step = step;
    this.#message = message;
  }

  expire(): Promise<StoredStep> {
    return this.#step.record({ status: "done", value: null });
  }

  target(): WaitTarget {
    return { step: this.#step.name, message: this.#message.name };
  }

  async check(): Promise<WaitEvent | undefined> {
    const { store, calls } = this.#host.services.access;
    for (;;) {
      const found = await calls.persistently(() => store.findMessage(this.#host.task.seq, this.#message.name));
      if (!found || found.sentAt > (this.deadline ?? Infinity)) return undefined;
      let value: string;
      try {
        value = await this.#toRecorded(found);
      } catch (error) {
        if (await this.#reject(found, error)) continue;
        return undefined;
      }
      return { at: found.sentAt, seq: found.seq, consumes: true, record: () => this.#take(found.seq, value) };
    }
  }

  async #toRecorded({ value }: FoundMessage): Promise<string> {
    const { schema } = this.#message;
    if (!schema) return `{"parsed":${value}}`;
    const parsed = await validateForWait(this.#host, schema, decodeValue(value), "message");
    try {
      return encodeValue({ parsed }, "message");
    } catch (error) {
      if (hasCode(error, "NOT_STORABLE", "VALUE_TOO_LARGE")) return `{"sent":${value}}`;
      throw error;
    }
  }

  /** Gives false if the task has moved. The history has one entry for each step and claim, so only the first is reported. */
  async #reject({ seq }: FoundMessage, error: unknown): Promise<boolean> {
    const { task, services } = this.#host;
    const { store, calls } = services.access;
    if (!(await calls.persistently(() => store.rejectMessage(task, seq)))) return false;
    if (this.#hasReportedRejection) return true;
    this.#hasReportedRejection = true;
    const step = this.#step.name;
    const { stack: _, ...reason } = toErrorData(error);
    services.logger.warn(
      { task: task.name, id: task.id, step },
      "A message does not fit the schema of `run.receive`. It was set aside, and the wait goes on.",
    );
    await services.recorder.note(task, [{ kind: "message-rejected", step, error: encodeValue(reason, "error") }]);
    return true;
  }

  async #take(message: number, value: string): Promise<StoredStep | undefined> {
    const taken = takenByAttempt.get(this.#host) ?? new Set();
    if (taken.has(message)) return undefined;
    takenByAttempt.set(this.#host, taken.add(message));
    try {
      return await this.#step.record({ status: "done", value, message });
    } catch (error) {
      taken.delete(message);
      throw error;
    }
  }
}
