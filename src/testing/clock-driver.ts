import { realClock, sleep } from "../base/clock.js";
import type { RunningNode } from "../node/running-node.js";
import { bulkhead } from "../resilience/bulkhead.js";
import { stopped } from "../store/errors.js";
import type { TestClock } from "./test-clock.js";

/** Moves a test's clock from one due time to the next, and lets the node finish its work at each. */
export class ClockDriver {
  readonly #running: RunningNode;
  readonly #clock: TestClock;
  readonly #patienceMs: number;
  readonly #mutex = bulkhead({ limit: 1, queue: Infinity });
  /** Attempts that outlasted `patience`. They are taken to be waiting for the test, or for simulated time. */
  readonly #hanging = new WeakSet<object>();
  /** Calls of `advance` that wait for their turn. */
  #advancing = 0;

  constructor(running: RunningNode, clock: TestClock, patienceMs: number) {
    this.#running = running;
    this.#clock = clock;
    this.#patienceMs = patienceMs;
  }

  advance(durationMs: number): Promise<void> {
    this.#advancing++;
    return this.#mutex.execute(async () => {
      this.#advancing--;
      this.#lookForOutsideWrites();
      const untilMs = this.#clock.now() + durationMs;
      for (let dueAt = await this.#settle(); this.#clock.now() < untilMs; dueAt = await this.#settle()) {
        this.#clock.moveTo(Math.min(dueAt, untilMs));
      }
    });
  }

  /** Lets time pass until `isOver` says so, but only while the test is not moving it itself. */
  async advanceUntil(isOver: () => Promise<boolean>, deadlineMs: number): Promise<void> {
    const clock = this.#clock;
    this.#lookForOutsideWrites();
    const move = async (): Promise<"over" | "going" | "idle"> => {
      const dueAt = Math.min(await this.#settle(), deadlineMs);
      if (clock.now() >= deadlineMs || (await isOver())) return "over";
      if (this.#advancing > 0) return "going";
      if (dueAt === Infinity) return "idle";
      clock.moveTo(dueAt);
      return "going";
    };
    for (let state = "going"; state !== "over"; state = await this.#mutex.execute(move)) {
      if (state === "idle") await clock.whenActive();
    }
  }

  /** A test may have written by SQL or in a transaction of its own, and no hint tells the node of that in time. */
  #lookForOutsideWrites(): void {
    this.#running.wake();
  }

  /** Runs everything that is due now, and returns the next time at which something may be due. */
  async #settle(): Promise<number> {
    const { slots } = this.#running.parts.worker;
    for (;;) {
      await this.#clock.whenIdle();
      if (this.#running.isStopping) throw stopped();
      if (await this.#waitForHandlers()) continue;
      // A handler that hangs has timers of its own, of which the store knows nothing.
      if (slots.held > 0) return this.#clock.nextTimerAt;
      const dueAt = await this.#nextDue();
      // On PostgreSQL the read takes real time, in which a test may have given the node work.
      if (!this.#clock.isIdle || slots.held > 0) continue;
      if (dueAt > this.#clock.now()) return dueAt;
      this.#running.wake();
    }
  }

  /**
   * Gives one running handler real time to finish, and returns false if there was none. It waits no longer than the
   * task's timeout, which would end the handler in production too.
   */
  async #waitForHandlers(): Promise<boolean> {
    const { attempts } = this.#running.parts.worker.slots;
    const attempt = attempts.find((held) => held.startedAt !== undefined && !this.#hanging.has(held));
    if (!attempt) return false;
    const giveUpAt = realClock.now() + Math.min(this.#patienceMs, attempt.definition.timeoutMs);
    while (attempt.isOpen && realClock.now() < giveUpAt) await sleep(realClock, 1);
    // Handlers that ran alongside one that hangs have had just as long, so they count as hanging too.
    for (const held of attempt.isOpen ? attempts : [attempt]) if (held.startedAt !== undefined) this.#hanging.add(held);
    return true;
  }

  async #nextDue(): Promise<number> {
    const { access, worker, definitions } = this.#running.parts;
    const names = [...definitions.keys()];
    const { now, nextTaskAt, nextTupleAt, nextWakeUpAt } = await access.store.poll({ types: [], singletons: [] });
    const { schedules } = await access.store.readSchedules(
      this.#running.parts.schedules.map(({ definition, own }) => ({ name: definition.name, spec: own?.spec ?? null })),
    );
    const stored = [
      nextWakeUpAt,
      nextTaskAt,
      nextTupleAt,
      ...schedules.map(({ nextAt, isPaused }) => (isPaused ? null : nextAt)),
    ];
    return Math.min(
      ...stored.map((at) => (at ?? Infinity) - now + this.#clock.now()),
      ...names.map((name) => worker.claimer.fetchStateOf(name).limitedAgainAt),
    );
  }
}
