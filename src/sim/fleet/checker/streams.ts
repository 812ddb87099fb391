import type { StreamEvent } from "../../../client/streams/stream-view.js";
import type { Change, Rows } from "../changes.js";
import { type Chunk, CHUNKS_PER_STEP } from "../workload-settings.js";
import type { World } from "../world.js";
import type { LeaseRules } from "./leases.js";
import type { TaskRules } from "./tasks.js";

/** A task's chunks, by round and step. */
type Outputs = Map<string, Chunk[]>;

export interface View {
  isOver: boolean;
  add(event: StreamEvent<Chunk>): void;
}

const EMITTING_STEPS = ["draft", "title", "summary", "answer", "second"];

const describe = (chunks: readonly Chunk[] = []): string =>
  chunks.map(({ answer, index }) => `${answer}.${index}`).join();
const whole = (answer: number): Chunk[] =>
  Array.from({ length: CHUNKS_PER_STEP }, (_, index) => ({ answer, index, fence: 0 }));

/** G2 and G5, for streams: only a task's holder emits, and readers end with each step's chunks exactly once. */
export class StreamRules {
  readonly #world: World;
  readonly #tasks: TaskRules;
  readonly #leases: LeaseRules;
  /** By the task's `seq`. */
  readonly #stored = new Map<number, Outputs>();

  constructor(world: World, tasks: TaskRules, leases: LeaseRules) {
    this.#world = world;
    this.#tasks = tasks;
    this.#leases = leases;
  }

  changed({ row, isDeleted }: Change<"chunks">, pid: number): void {
    const { trace } = this.#world;
    const task = this.#tasks.kept.get(row.task)?.row;
    if (isDeleted && !task) return;
    const chunk = row.value === null ? undefined : (JSON.parse(row.value) as Chunk);
    if (!task || pid !== this.#leases.pidOf(task.owner) || (chunk && !isDeleted && chunk.fence !== task.fence))
      return trace.fail("G5", `The stream of ${task?.id} was changed by process ${pid}, under a stale claim.`);
    if (!chunk) return trace.count("streams reset");
    const outputs: Outputs = this.#stored.get(row.task) ?? new Map();
    const key = `${row.round} ${row.step}`;
    const before = outputs.get(key) ?? [];
    const after = isDeleted ? before.filter((each) => describe([each]) !== describe([chunk])) : [...before, chunk];
    this.#stored.set(row.task, outputs.set(key, after));
  }

  /** When a step is recorded as done, the stream must hold all the chunks of that run of it, and of no other. */
  stepChanged({ row, isDeleted }: Change<"steps">): void {
    const task = this.#tasks.kept.get(row.task)?.row;
    if (isDeleted || !task || row.status !== "done" || !EMITTING_STEPS.includes(row.name)) return;
    const stored = describe(this.#stored.get(row.task)?.get(`${task.continuations} ${row.name}`));
    if (stored !== describe(whole(Number(row.value))))
      this.#world.trace.fail("G2", `${task.id} ${row.name} gave ${row.value}, and has the chunks [${stored}].`);
  }

  /** What one reader shows of a task's stream, across its connections. */
  newView({ seq, id }: Rows["tasks"]): View {
    const { trace } = this.#world;
    const shown: Outputs = new Map();
    const addChunk = (key: string, chunk: Chunk): void => {
      const chunks = [...(shown.get(key) ?? []), chunk];
      shown.set(key, chunks);
      if (describe(chunks) !== describe(whole(chunk.answer).slice(0, chunks.length)))
        trace.fail("G2", `A reader of ${id} shows [${describe(chunks)}] for the step ${key}.`);
    };
    const checkEnd = (): void => {
      // A retry may have changed the stream while its last page was on its way.
      if (this.#tasks.mayBeRetried.has(id)) return;
      trace.count("streams read to their end");
      const stored: Outputs = this.#stored.get(seq) ?? new Map();
      for (const key of new Set([...stored.keys(), ...shown.keys()])) {
        const [got, expected] = [describe(shown.get(key)), describe(stored.get(key))];
        if (got !== expected) trace.fail("G2", `A reader of ${id} ends with [${got}] for ${key}, not [${expected}].`);
      }
    };
    const view: View = {
      isOver: false,
      add(event) {
        if (event.type === "chunk") addChunk(`${event.round} ${event.step}`, event.value);
        if (event.type === "reset") shown.delete(`${event.round} ${event.step}`);
        view.isOver = event.type === "state" && ["done", "dead", "cancelled"].includes(event.state);
        if (view.isOver) checkEnd();
      },
    };
    return view;
  }
}
