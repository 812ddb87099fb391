import type { Cancel, Clock } from "../../base/clock.js";
import { deferred } from "../../base/deferred.js";
import { type Logger, loggerFrom, silentLogger } from "../../base/logger.js";
import { RunningNode } from "../../node/running-node.js";
import type { Node, StartOptions } from "../../node/options.js";
import type { Processes } from "../../liveness/processes.js";
import { GAVE_UP } from "../../liveness/lease-keeper.js";
import { runHeartbeatThread } from "../../liveness/heartbeat-thread/main.js";
import type { FromHeartbeatThread, HeartbeatConfig } from "../../liveness/heartbeat-thread/messages.js";
import { createStore, type Store } from "../../store/store.js";
import type { ChildContext } from "../../supervision/types.js";
import type { SimulatedProcess } from "../network.js";
import type { Machine } from "./machine.js";
import { StoreLink } from "./store-link.js";
import type { Environment } from "./environment.js";

/**
 * After its grace period, `stop()` still waits for outcomes, services, the heartbeat thread and writes that have begun.
 * Each of those waits is bounded, and this covers their sum.
 */
const STOP_WITHIN_MS = 30_000;
/** A timer that is due this soon after the node stopped does not count as a leak. */
const LAST_TIMER_MS = 100;

interface ProcessOptions {
  readonly machine: Machine;
  readonly pid: number;
  readonly hasOldCode: boolean;
  /** Whether the process with this pid has crashed, as the operating system would report it. */
  readonly hasCrashed: (pid: number) => boolean;
}

/** One process that runs a real node. Its main thread and its heartbeat thread can be paused separately. */
export class NodeProcess {
  readonly name: string;
  readonly pid: number;
  readonly machine: Machine;
  readonly hasOldCode: boolean;
  readonly main: SimulatedProcess;
  /** The ids of the leases that the heartbeat thread stopped renewing, because the main thread was blocked. */
  readonly leasesGivenUp = new Set<string>();
  node: Node | undefined;
  hasEnded = false;
  isDraining = false;
  wasBlocked = false;
  readonly #environment: Environment;
  readonly #heartbeatThread: SimulatedProcess;
  /** For each thread, how many faults are pausing it now. */
  readonly #pauseCounts = new Map<SimulatedProcess, number>();
  readonly #onCrash = new Set<() => void>();
  readonly #hasCrashed: ProcessOptions["hasCrashed"];
  #stoppedAt = Infinity;
  #running: RunningNode | undefined;

  constructor(environment: Environment, { machine, pid, hasOldCode, hasCrashed }: ProcessOptions) {
    const clockRate = 1 + (environment.rng.random() - 0.5) / 100;
    this.#environment = environment;
    this.machine = machine;
    this.hasOldCode = hasOldCode;
    this.pid = pid;
    this.name = `${machine.name}${this.pid}`;
    this.main = environment.network.spawn(machine.ip, { clockRate });
    this.#heartbeatThread = environment.network.spawn(machine.ip, { clockRate, strength: environment.rng.random() });
    this.#hasCrashed = hasCrashed;
  }

  /** Resolves once the node has loaded its modules, which takes real time. The rest is on simulated time. */
  boot(options: StartOptions, observe: (store: Store) => Store): Promise<void> {
    const { rng, trace, profile } = this.#environment;
    const loaded = deferred();
    trace.note(this.name, this.hasOldCode ? "starts, with the old code" : "starts");
    RunningNode.start(
      { ...options, context: this, slots: profile.slots, gossip: profile.gossip !== "off" },
      {
        store: observe(this.#openStore(this.main)),
        clock: this.#mainClock(),
        random: rng.random,
        logger: this.#logger(),
        handlerLogger: silentLogger,
        tag: this.name,
        heartbeatChild: (config) => {
          loaded.resolve();
          return { run: (context) => this.#runHeartbeatThread(config, context) };
        },
      },
    ).then(
      (running) => {
        this.#running = running;
        this.node = running.node;
      },
      (error) => {
        trace.fail("host", `${this.name} did not start: ${error}`);
        loaded.resolve();
      },
    );
    return loaded.promise;
  }

  /** Simulates slow work in a handler. It rejects after a crash, only so that the handler can be garbage-collected. */
  work(durationMs: number): Promise<void> {
    return new Promise((resolve, reject) => {
      const forget = this.onCrash(() => reject(new Error("The process has ended.")));
      this.main.clock.after(durationMs, () => resolve(forget()));
    });
  }

  onCrash(listener: () => void): Cancel {
    if (this.main.state === "crashed") listener();
    else this.#onCrash.add(listener);
    return () => void this.#onCrash.delete(listener);
  }

  /** Like SIGSTOP, then SIGCONT. */
  freeze(durationMs: number): void {
    this.#pause(
      this.#environment.rng.chance(0.5) ? [this.main, this.#heartbeatThread] : [this.#heartbeatThread, this.main],
      durationMs,
    );
  }

  /** Like a handler that computes and does not yield. */
  blockMainThread(durationMs: number): void {
    this.wasBlocked = true;
    this.#pause([this.main], durationMs);
  }

  /** Like SIGKILL: the process's connections close, and others on its machine can see that it has ended. */
  kill(): void {
    this.#heartbeatThread.crash();
    this.#end();
  }

  /**
   * Call this once the run is over. A crashed node's attempts never close, so its async hook would stay on. That would keep
   * the whole run in memory, and slow every promise of every later run.
   */
  dispose(): void {
    const slots = this.#running?.parts.worker.slots;
    for (const attempt of slots?.attempts ?? []) slots?.tracker?.forget(attempt);
  }

  /** The machine loses power. It sends nothing more, and a machine with a new address replaces it. */
  losePower(): void {
    this.#pause([this.#heartbeatThread], Infinity);
    this.machine.ip = this.#environment.newAddress();
    this.#end();
  }

  /** Stops the node gracefully. The main thread keeps running afterwards, as a host application would. */
  drain(graceMs: number): void {
    const { clock, trace } = this.#environment;
    this.isDraining = true;
    const cancel = this.main.clock.after(graceMs + STOP_WITHIN_MS, () => {
      if (this.#environment.outage === undefined && this.machine.storeFault === undefined)
        trace.fail("host", `${this.name} did not stop.`);
    });
    void this.node?.stop({ grace: graceMs }).then(() => {
      cancel();
      trace.note(this.name, "has stopped");
      this.#stoppedAt = clock.now();
      this.#heartbeatThread.crash();
      this.hasEnded = true;
    });
  }

  #end(): void {
    this.hasEnded = true;
    this.main.crash();
    for (const listener of this.#onCrash) listener();
  }

  #pause(threads: readonly SimulatedProcess[], durationMs: number): void {
    for (const thread of threads) {
      this.#addPauses(thread, 1);
      thread.pause();
      this.#environment.clock.after(durationMs, () => {
        if (this.#addPauses(thread, -1) === 0) thread.resume();
      });
    }
  }

  #addPauses(thread: SimulatedProcess, count: number): number {
    const pauses = (this.#pauseCounts.get(thread) ?? 0) + count;
    this.#pauseCounts.set(thread, pauses);
    return pauses;
  }

  #openStore(thread: SimulatedProcess): Store {
    const { machine, pid } = this;
    const hasCrashed = (): boolean => thread.state === "crashed";
    return createStore(
      new StoreLink(this.#environment, {
        machine,
        pid,
        clock: thread.clock,
        faultRateFactor: thread === this.main ? 1 : 8,
        hasCrashed,
      }),
      thread.clock,
    );
  }

  #mainClock(): Clock {
    const { clock } = this.main;
    const environment = this.#environment;
    return {
      ...clock,
      wallNow: () => clock.wallNow() + this.machine.skewMs,
      after: (delayMs, callback) => {
        const dueAt = environment.clock.now() + delayMs;
        return clock.after(delayMs, () => {
          if (dueAt > this.#stoppedAt + LAST_TIMER_MS)
            environment.trace.fail(
              "host",
              `${this.name} left a timer of ${Math.round(delayMs)} ms running after it stopped.`,
            );
          callback();
        });
      },
    };
  }

  #logger(): Logger {
    const { trace } = this.#environment;
    return loggerFrom((level, fields, message) => {
      if (this.main.state === "crashed" || level === "debug" || level === "info") return;
      trace.note(this.name, `logs: ${message}`);
      // A singleton's own function may throw. Anything else that is logged with its error is a bug of the library's.
      if ("err" in fields && !message.startsWith("Singleton"))
        trace.fail("host", `${this.name} logged: ${message} (${String(fields.err)})`);
    });
  }

  /** Runs the heartbeat thread. Messages between the threads stay in order, and wait while the receiver is paused. */
  #runHeartbeatThread(config: HeartbeatConfig, { signal, send, onMessage }: ChildContext): Promise<void> {
    const { rng } = this.#environment;
    const [thread, main] = [this.#heartbeatThread, this.main];
    const stopping = new AbortController();
    signal.addEventListener("abort", () => thread.clock.defer(() => stopping.abort(signal.reason)));
    const machine = `simulated ${thread.ip}`;
    const processes: Processes = {
      self: { host: thread.ip, pid: this.pid, machine, born: null },
      hasEnded: (lease) => lease.machine === machine && this.#hasCrashed(lease.pid),
    };
    return runHeartbeatThread(
      config,
      { store: this.#openStore(thread), clock: thread.clock, random: rng.random, network: thread, processes },
      {
        signal: stopping.signal,
        send: (message) => {
          const note = message as FromHeartbeatThread;
          if (note.type === "log" && note.message === GAVE_UP)
            this.leasesGivenUp.add((note.fields as { node: string }).node);
          main.clock.defer(() => send(message));
        },
        onMessage: (listener) => onMessage((message) => thread.clock.defer(() => listener(message))),
      },
    );
  }
}
