import { isDeepStrictEqual } from "node:util";
import type { Run } from "../../../definitions/run.js";
import type { Change, Rows } from "../changes.js";
import type { World } from "../world.js";
import { DRIFT_MS } from "./races.js";
import type { TaskRow, TaskRules } from "./tasks.js";

type Letter = Rows["messages"];

const sorted = <Item extends string | number>(items: readonly Item[]): string[] => items.map(String).sort();

/** G1 to G3, for messages: each is stored once, and is read once, in order, by the commit that records its step. */
export class MessageRules {
  readonly #world: World;
  readonly #tasks: TaskRules;
  /** Every message as it was first stored, by its `seq`. */
  readonly #stored = new Map<number, Letter>();
  readonly #unread = new Set<Letter>();
  readonly #readInCommit: Letter[] = [];
  readonly #toldCreated = new Set<Letter>();
  /** By the task's `seq` and the step's name: when a sleep that races with a letter ends. */
  readonly #sleepEnds = new Map<string, number>();
  #letters = 0;

  constructor(world: World, tasks: TaskRules) {
    this.#world = world;
    this.#tasks = tasks;
  }

  newLetter(): number {
    return ++this.#letters;
  }

  hasUnread(task: number): boolean {
    return this.#oldestUnread(task) !== undefined;
  }

  #oldestUnread(task: number): Letter | undefined {
    return [...this.#unread].find((letter) => letter.task === task);
  }

  #find(task: number, value: number | string | null): Letter | undefined {
    return [...this.#stored.values()].find((letter) => letter.task === task && letter.value === String(value));
  }

  changed({ row, isDeleted }: Change<"messages">): void {
    const { trace } = this.#world;
    const letter = this.#stored.get(row.seq);
    if (!letter) {
      if (this.#find(row.task, row.value)) trace.fail("G1", `Letter ${row.value} was stored twice.`);
      this.#stored.set(row.seq, row);
      this.#unread.add(row);
    } else if (isDeleted) {
      if (this.#unread.delete(letter) && this.#tasks.kept.has(row.task))
        trace.fail("G1", `Letter ${letter.value} was deleted unread.`);
    } else if (row.forgetAt !== null && this.#unread.delete(letter)) {
      trace.count("messages received");
      this.#readInCommit.push(letter);
    }
  }

  /** One client has sent these letters, in this order, and has had these answers. */
  acknowledged(task: TaskRow, values: readonly number[], answers: readonly { created: boolean }[]): void {
    const { trace } = this.#world;
    // The letters may have gone to a new task with the same id.
    if (!this.#tasks.kept.has(task.seq)) return;
    let lastSeq = 0;
    for (const [index, value] of values.entries()) {
      const letter = this.#find(task.seq, value);
      if (!letter) return trace.fail("G1", `Letter ${value} was acknowledged, and is not in the store.`);
      if (!answers[index]?.created) continue;
      if (this.#toldCreated.has(letter)) trace.fail("G1", `Two callers were told that they created letter ${value}.`);
      if (letter.seq < lastSeq) trace.fail("G1", `Letter ${value} overtook one that its client had sent before it.`);
      this.#toldCreated.add(letter);
      lastSeq = letter.seq;
    }
  }

  /** A handler has got to its end with these letters. `undefined` stands for a timeout. */
  sawAll(run: Run, values: readonly (number | undefined)[]): void {
    const { seq } = this.#tasks.claimOf(run);
    const seen = sorted(values.filter((value) => value !== undefined));
    const read = [...this.#stored.values()].filter((letter) => letter.task === seq && !this.#unread.has(letter));
    const expected = sorted(read.map(({ value }) => value as string));
    if (this.#tasks.kept.has(seq) && !isDeepStrictEqual(seen, expected))
      this.#world.trace.fail("G1", `${run.id} got the letters [${seen.join()}], but [${expected.join()}] were read.`);
  }

  checkCommit(steps: readonly Rows["steps"][]): void {
    const { trace } = this.#world;
    const read = this.#readInCommit.splice(0);
    const marked = sorted(read.map(({ task, value }) => `${task} {"parsed":${value}}`));
    const received = steps.filter(({ kind, value }) => kind === "receive" && value !== null);
    const recorded = sorted(received.map(({ task, value }) => `${task} ${value}`));
    if (marked.join() !== recorded.join())
      trace.fail("G3", `One commit marked [${marked.join()}] as read, but recorded [${recorded.join()}].`);
    for (const { task, seq, value } of read) {
      const oldest = this.#oldestUnread(task);
      if (oldest && oldest.seq < seq) trace.fail("G1", `Letter ${value} was read before letter ${oldest.value}.`);
    }
    for (const step of steps) if (step.name.startsWith("idle")) this.#checkRace(step);
  }

  #checkRace({ task, name, status, wakeAt }: Rows["steps"]): void {
    const { trace, store } = this.#world;
    if (wakeAt !== null) this.#sleepEnds.set(`${task} ${name}`, wakeAt);
    const letter = this.#oldestUnread(task);
    if (status !== "done" || !letter || store.hasClockMoved) return;
    const leadMs = (this.#sleepEnds.get(`${task} ${name}`) ?? 0) - letter.sentAt;
    if (leadMs > DRIFT_MS) trace.fail("G2", `A sleep won its race with letter ${letter.value}, ${leadMs} ms after it.`);
  }
}
