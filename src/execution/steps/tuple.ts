import type { StandardSchemaV1 } from "@standard-schema/spec";
import { hasCode } from "../../base/errors.js";
import { checkOptions, label } from "../../base/options.js";
import { encodeValue } from "../../base/values.js";
import { ANY, DEFAULT_SPACE, decodeTuple, patternKeys, type Tuple } from "../../definitions/tuple.js";
import type { FoundTuple, StoredStep, TupleKeys, TupleWait as StoredWait, WaitTarget } from "../../store/contract.js";
import { toErrorData } from "../../definitions/error-data.js";
import type { WaitForOptions } from "../../definitions/run.js";
import { schemaOption, validate } from "../../definitions/validate.js";
import type { Step, StepExecutor, StepHost, Wait, WaitEvent } from "./step.js";
import { eventStep } from "./time.js";
import { validateForWait } from "./wait-schema.js";

type Options = WaitForOptions & { readonly schema?: StandardSchemaV1 };

/** Several tuples are validated at once, so that tasks which take from one pattern do not all compete for the oldest. */
const VALIDATE_BATCH = 32;
/** `client.get` leaves out a pattern that is larger than this. */
const MAX_SHOWN_BYTES = 2048;

/** `run.waitFor`. `onTake` is told the pattern of a wait that takes, before it begins. */
export function tupleStep(
  host: StepHost,
  tuple: Tuple,
  options: Options,
  onTake: (pattern: string) => void,
): StepExecutor {
  checkOptions("waitFor", options, { timeout: "value", schema: "value", space: "value", take: "boolean" });
  schemaOption("schema", options.schema);
  const space = label("space", options.space ?? DEFAULT_SPACE);
  const pattern = patternKeys(space, tuple);
  if (options.take) onTake(pattern.join());
  return eventStep(
    options.timeout,
    () => describe(space, tuple),
    (step) => new TupleWait(host, step, pattern, options),
  );
}

/** `ANY` cannot be stored, so each value is wrapped in an array, and a wildcard is an empty one. */
function describe(space: string, tuple: Tuple): string {
  try {
    return encodeValue(
      { space, pattern: tuple.map((value) => (value === ANY ? [] : [value])) },
      "pattern",
      MAX_SHOWN_BYTES,
    );
  } catch {
    return encodeValue({ space }, "pattern");
  }
}

/**
 * What the handler gets for a recorded value. A schema's output is recorded as `{ parsed }`, so no replay checks the
 * tuple again. A bare tuple is recorded where there was no schema, or where its output cannot be stored.
 */
export function tupleResult(recorded: unknown, options: Options): unknown {
  if (Array.isArray(recorded)) return validate(options?.schema, recorded, "tuple");
  return (recorded as { parsed: unknown } | undefined)?.parsed;
}

class TupleWait implements Wait {
  readonly deadline: number | null;
  readonly #host: StepHost;
  readonly #step: Step;
  readonly #pattern: TupleKeys;
  readonly #schema: StandardSchemaV1 | undefined;
  readonly #takes: boolean;
  /** The tuples that match the pattern and do not fit the schema. */
  readonly #rejected = new Set<number>();

  constructor(host: StepHost, step: Step, pattern: TupleKeys, options: Options) {
    this.deadline = step.stored?.wakeAt ?? null;
    this.#host = host;
    this.#step = step;
    this.#pattern = pattern;
    this.#schema = options.schema;
    this.#takes = Boolean(options.take);
  }

  expire(): Promise<StoredStep> {
    return this.#step.record({ status: "done", value: null });
  }

  target(): WaitTarget {
    return { step: this.#step.name, pattern: this.#pattern, takes: this.#takes, rejected: [...this.#rejected] };
  }

  async check(): Promise<WaitEvent | undefined> {
    if (this.#schema) return this.#findValid(this.#schema);
    const [oldest] = await this.#find(1);
    return oldest && this.#eventOf(oldest);
  }

  #find(limit: number, afterSeq?: number): Promise<FoundTuple[]> {
    const { store, calls } = this.#host.services.access;
    return calls.persistently(() => store.findTuples(this.#pattern, { limit, afterSeq, writtenBy: this.deadline }));
  }

  async #findValid(schema: StandardSchemaV1): Promise<WaitEvent | undefined> {
    for (let afterSeq: number | undefined; ; ) {
      const tuples = await this.#find(this.#takes || afterSeq ? VALIDATE_BATCH : 1, afterSeq);
      if (tuples.length === 0) return undefined;
      const values = new Map<number, string>();
      for (const { seq, body } of tuples.filter(({ seq }) => !this.#rejected.has(seq))) {
        try {
          values.set(seq, toRecorded(await validateForWait(this.#host, schema, decodeTuple(body), "tuple"), body));
        } catch (error) {
          this.#reject(seq, error);
        }
      }
      const oldest = tuples.find(({ seq }) => values.has(seq));
      if (oldest) return this.#eventOf(oldest, values);
      afterSeq = tuples.at(-1)?.seq;
    }
  }

  /** The history has one such entry for each step and claim, so only the first rejection is reported. */
  #reject(seq: number, error: unknown): void {
    if (this.#rejected.add(seq).size > 1) return;
    const { task, services } = this.#host;
    const step = this.#step.name;
    const { stack: _, ...reason } = toErrorData(error);
    void services.recorder.note(task, [{ kind: "tuple-rejected", step, error: encodeValue(reason, "error") }]);
    services.logger.warn(
      { task: task.name, id: task.id, step },
      "A tuple does not fit the schema of `run.waitFor`. It was left alone, and the wait goes on.",
    );
  }

  #eventOf({ writtenAt, seq, body }: FoundTuple, values?: ReadonlyMap<number, string>): WaitEvent {
    const found = { seq, value: values?.get(seq) ?? body };
    return {
      at: writtenAt,
      seq,
      consumes: this.#takes,
      record: (deadline) => this.#record({ deadline, values, found }),
    };
  }

  async #record(choice: Pick<StoredWait, "deadline" | "values" | "found">): Promise<StoredStep | undefined> {
    const { recorder, access } = this.#host.services;
    const record = this.#step.toRecord({ status: "done", value: null });
    const send = () => access.store.recordTuple(record, { pattern: this.#pattern, take: this.#takes, ...choice });
    return this.#step.save(() => recorder.commit(this.#host.task, this.#step.name, send));
  }
}

function toRecorded(parsed: unknown, body: string): string {
  try {
    return encodeValue({ parsed }, "tuple");
  } catch (error) {
    if (hasCode(error, "NOT_STORABLE", "VALUE_TOO_LARGE")) return body;
    throw error;
  }
}
