import type { Clock } from "../../base/clock.js";
import type { Hint } from "../../store/contract.js";
import {
  type Database,
  type Lane,
  type Route,
  type RunOptions,
  stopped,
  type TransactionPlan,
  unavailable,
} from "../../store/database.js";
import type { Operation } from "../../store/query.js";
import type { Machine } from "./machine.js";
import type { World } from "./world.js";

/** What is wrong between a process and the store. */
export type Trouble =
  /** Calls fail at once. */
  | "refused"
  /** Calls and replies vanish, and the caller finds out at its deadline. */
  | "black hole"
  /** Calls and replies take up to seconds. */
  | "slow"
  /** Connections break at any point: a call may fail, commit unanswered, or commit after it has been given up. */
  | "flaky";

/** As the PostgreSQL driver's. */
const DEADLINE_MS: Record<Lane, number> = { beat: 4000, engine: 10_000, client: 10_000, handler: 10_000 };
const NOTICE_MS = 25;

/** One thread's way to the shared store, across a network that can fail. */
export class StoreLink implements Database {
  readonly dialect = "sqlite";
  readonly location = "the simulated store";
  readonly #world: World;
  readonly #machine: Machine;
  readonly #pid: number;
  /** The thread's own: a reply waits while it is paused, and never reaches it once it has crashed. */
  readonly #clock: Clock;
  #isClosed = false;

  constructor(world: World, machine: Machine, pid: number, clock: Clock) {
    this.#world = world;
    this.#machine = machine;
    this.#pid = pid;
    this.#clock = clock;
  }

  ready(): Promise<void> {
    return this.#call("engine", async () => {});
  }

  run<Result>(operation: () => Operation<Result>, options: RunOptions): Promise<Result> {
    return this.#call(options.lane, () => this.#world.store.run(this.#pid, operation, options));
  }

  transaction<Value, Result>(plan: TransactionPlan<Value, Result>): Promise<Result> {
    return this.#call("handler", () => this.#world.store.transaction(this.#pid, plan));
  }

  runInside<Result>(tx: unknown, operation: () => Operation<Result>): Result | Promise<Result> {
    return this.#world.store.database.runInside(tx, operation);
  }

  refuseBypass(): void {
    this.#world.store.database.refuseBypass();
  }

  listen(onHint: (hint: Hint) => void): void {
    if (!this.#world.climate.storeNotifies) return;
    let isDue = false;
    this.#world.store.onCommit((changes, pid) => {
      if (isDue || pid === this.#pid || this.#trouble || changes.every(({ source }) => source === "nodes")) return;
      isDue = true;
      this.#clock.after(NOTICE_MS, () => {
        isDue = false;
        if (!this.#isClosed) onHint({ kind: "changed" });
      });
    });
  }

  async route(): Promise<Route> {
    return { localAddress: this.#machine.ip, pooled: false };
  }

  async close(): Promise<void> {
    this.#isClosed = true;
  }

  get #trouble(): Trouble | undefined {
    return this.#world.outage ?? this.#machine.storeTrouble;
  }

  #call<Result>(lane: Lane, perform: () => Promise<Result>): Promise<Result> {
    if (this.#isClosed) return Promise.reject(stopped());
    const { clock, dice, trace, climate } = this.#world;
    const deadlineAt = clock.now() + DEADLINE_MS[lane];
    const travelMs = (): number =>
      this.#trouble === "slow" ? dice.random() ** 3 * 2500 : climate.storeLatencyMs * (0.5 + dice.random());
    return new Promise((resolve, reject) => {
      const fail = (what: string): void => {
        trace.count(what);
        const afterMs = this.#trouble === "black hole" ? deadlineAt - clock.now() : climate.storeLatencyMs;
        this.#clock.after(afterMs, () => reject(unavailable(this.location, what)));
      };
      const getsThrough = (): boolean =>
        this.#trouble === undefined || this.#trouble === "slow" || (this.#trouble === "flaky" && dice.chance(0.7));
      const reply = (deliver: () => void): void => {
        if (!getsThrough() || dice.chance(climate.replyLoss)) fail("replies lost after their commit");
        else this.#clock.after(travelMs(), deliver);
      };
      const arrive = (): void => {
        if (getsThrough()) {
          perform().then(
            (result) => reply(() => resolve(result)),
            (error) => reply(() => reject(error)),
          );
          return;
        }
        const isLate = this.#trouble === "flaky" && dice.chance(0.3);
        if (isLate) clock.after(dice.random() ** 2 * 2000, () => void perform().catch(() => {}));
        fail(isLate ? "calls carried out after they failed" : "calls that never reached the store");
      };
      clock.after(travelMs(), arrive);
    });
  }
}
