import { realClock, sleep } from "../../base/clock.js";
import { type Deferred, deferred } from "../../base/deferred.js";
import { Emitter } from "../../base/emitter.js";
import { hasCode } from "../../base/errors.js";
import { ignore } from "../../base/ignore.js";
import { RelayedPassword } from "../../liveness/heartbeat-thread/password-relay.js";
import type { Question } from "../../node/serve-node.js";
import { messageOf } from "../../base/message-of.js";
import { supervisor } from "../../supervision/supervisor/supervisor.js";
import type { ChildStatus, Exit, ProcessChild } from "../../supervision/types.js";
import type { DrainResult } from "../../worker/idle-detector.js";
import { Failure } from "../errors.js";
import { PendingQuestions } from "./pending-questions.js";
import type { Envelope, Idle, Report, Request, Serving, WorkerSettings } from "./messages.js";

export interface PoolSettings extends Omit<WorkerSettings, "id"> {
  readonly workers: number;
}

export interface PoolEvents {
  ready: Serving & { readonly id: string; readonly pid: number };
  /** A worker ended unexpectedly, and will be replaced. `why` completes a sentence that begins with its name. */
  lost: { readonly id: string; readonly pid: number | undefined; readonly why: string };
}

/** The heartbeat thread reports every 500 ms, so a 2 s pause, which a worker must survive, is a gap of up to 2.5 s. */
const HEARTBEAT_TIMEOUT_MS = 3200;
/** After its grace, a node still writes outcomes and gives up its lease. */
const RELEASE_MS = 8000;
const FAILED_STARTS_TO_GIVE_UP = 5;
const REPLACEMENT_POLL_MS = 100;

/** The processes of `watchbill run` and of the demo. Each is one node, and is replaced when it dies or freezes. */
export class WorkerPool {
  readonly events = new Emitter<PoolEvents>();
  readonly #settings: PoolSettings;
  // Only the store can tell which task ends the processes, and it takes five crashes to be sure. So there is no limit.
  readonly #tree = supervisor({ maxRestarts: Infinity, backoff: { initial: 100, max: 1000 } });
  /** The workers whose present process has started its node. */
  readonly #serving = new Map<string, PendingQuestions>();
  /** Why a worker's present process failed to start. */
  readonly #startErrors = new Map<string, string>();
  /** The workers that are to say when they are idle. One that ends instead gives `undefined`. */
  readonly #awaitedIdle = new Map<string, Deferred<Idle | undefined>>();
  /** The pid of each worker that was killed for having frozen, until its replacement has been told. */
  readonly #frozen = new Map<string, number>();
  readonly #failed = deferred<never>();
  readonly #everReady = new Set<string>();
  /** For the parent's own connections, when only the workers have the `password` function. */
  #password: RelayedPassword | undefined;
  #failedStarts = 0;
  #isStopping = false;
  #killed = 0;

  constructor(settings: PoolSettings) {
    this.#settings = settings;
    this.#failed.promise.catch(ignore);
    this.#tree.on("message", ({ id, pid, message }) => {
      const report = (message as Envelope | null)?.["watchbill.report"];
      if (report?.type === "serving") this.#onServing(id, pid as number, report);
      else if (report?.type === "password") this.#password?.receive(report.reply);
      else if (report?.type === "failed") this.#startErrors.set(id, report.message);
      else if (report?.type === "idle") this.#awaitedIdle.get(id)?.resolve(report.idle);
      else if (report?.type === "stuck") this.#failed.reject(new Failure(report.message));
      else if (report) this.#serving.get(id)?.answered(report.question, report.answer);
    });
    this.#tree.on("exit", (exit) => this.#onExit(exit));
  }

  /** Rejects if a worker's first start fails, or if none is left and replacements keep failing. It never resolves. */
  get failed(): Promise<never> {
    return this.#failed.promise;
  }

  /** One worker goes first, so that a file which cannot run says so once. */
  async start(): Promise<void> {
    const [first, ...others] = Array.from({ length: this.#settings.workers }, (_, index) => `worker-${index + 1}`);
    try {
      await this.#tree.start();
      await this.#tree.add(this.#child(first as string));
      await Promise.all(others.map((id) => this.#tree.add(this.#child(id))));
    } catch (error) {
      if (hasCode(error, "CHILD_FAILED")) return this.failed;
      if (!hasCode(error, "STOPPED")) throw error;
    }
  }

  workers(): ChildStatus[] {
    return this.#tree.children();
  }

  /** Each worker's answer, in order: `undefined` for one that is down or does not answer in time. */
  ask(question: Question): Promise<unknown[]> {
    return Promise.all(this.workers().map(async ({ id }) => this.#serving.get(id)?.ask(question)));
  }

  /**
   * Resolves when no worker has anything left to run now, or with `undefined` if the pool is stopped first. One worker may
   * make work for another that was idle, so all are asked until none has done anything since it was last asked.
   */
  async untilIdle(): Promise<DrainResult | undefined> {
    for (let before = ""; !this.#isStopping; ) {
      const answers = await Promise.all(this.workers().map(({ id }) => this.#whenIdle(id)));
      const sum = (count: keyof DrainResult) => answers.reduce((total, idle) => total + (idle?.[count] ?? 0), 0);
      const latest = JSON.stringify(answers);
      if (answers.includes(undefined)) await sleep(realClock, REPLACEMENT_POLL_MS);
      else if (latest === before) return { done: sum("done"), dead: sum("dead"), failed: sum("failed") };
      before = latest;
    }
    return undefined;
  }

  async #whenIdle(id: string): Promise<Idle | undefined> {
    if (!this.#serving.has(id)) return undefined;
    const idle = deferred<Idle | undefined>();
    this.#awaitedIdle.set(id, idle);
    this.#tree.send(id, { tellWhenIdle: true } satisfies Request);
    return idle.promise;
  }

  /** Drains all workers at once, and gives how many had to be killed instead. */
  async stop(): Promise<number> {
    this.#isStopping = true;
    await this.#tree.stop({ together: true });
    this.#password?.close();
    return this.#killed;
  }

  /** Kills the workers without waiting for `stop` to drain them. */
  kill(): void {
    for (const { id } of this.workers()) this.#tree.kill(id);
  }

  #child(id: string): ProcessChild {
    const { graceMs } = this.#settings;
    return {
      id,
      process: new URL("./worker.js", import.meta.url),
      // Settings go in the environment and not in arguments, which anybody on the machine can read: the store's URL may hold a password.
      env: { WATCHBILL_WORKER: JSON.stringify({ ...this.#settings, id } satisfies WorkerSettings) },
      execArgv: process.execArgv.filter((flag) => !flag.startsWith("--inspect")),
      waitForReady: true,
      heartbeat: { timeout: HEARTBEAT_TIMEOUT_MS, manual: true },
      stopTimeout: graceMs + RELEASE_MS,
    };
  }

  #onServing(id: string, pid: number, { serving, hasPasswordFunction }: Extract<Report, { type: "serving" }>): void {
    this.#serving.set(id, new PendingQuestions((question) => this.#tree.send(id, question)));
    this.#everReady.add(id);
    this.#failedStarts = 0;
    this.#reportFrozen(id, [id]);
    this.#frozen.delete(id);
    let { server } = serving;
    if (server && hasPasswordFunction)
      server = { ...server, store: { ...server.store, password: this.#workersPassword() } };
    this.events.emit("ready", { id, pid, ...serving, server });
  }

  /** Peers see only that a killed process is gone. The parent knows why, but has no connection, so workers record it. */
  #reportFrozen(frozen: string, to: Iterable<string>): void {
    const frozenPid = this.#frozen.get(frozen);
    if (frozenPid !== undefined) for (const id of to) this.#tree.send(id, { frozenPid } satisfies Request);
  }

  /** Every worker is asked, since any one of them may be blocked. */
  #workersPassword(): RelayedPassword["get"] {
    this.#password ??= new RelayedPassword(realClock, (passwordFor) => {
      for (const id of this.#serving.keys()) this.#tree.send(id, { passwordFor } satisfies Request);
    });
    return this.#password.get;
  }

  #onExit(exit: Exit): void {
    const { id, pid } = exit;
    const wasServing = this.#serving.delete(id);
    this.#awaitedIdle.get(id)?.resolve(undefined);
    const startError = this.#startErrors.get(id);
    this.#startErrors.delete(id);
    if (this.#isStopping) {
      if (wasServing && (exit.reason !== "stopped" || exit.code !== 0)) this.#killed++;
      return;
    }
    if (wasServing && exit.reason === "hung" && pid !== undefined) {
      this.#frozen.set(id, pid);
      this.#reportFrozen(id, this.#serving.keys());
    }
    if (wasServing) return this.events.emit("lost", { id, pid, why: howItEnded(exit) });
    const message = startError ?? `${this.#settings.paths.join(", ")} did not finish starting: ${whyNotStarted(exit)}.`;
    const shouldGiveUp =
      ++this.#failedStarts >= FAILED_STARTS_TO_GIVE_UP && this.workers().every(({ state }) => state !== "running");
    if (shouldGiveUp || !this.#everReady.has(id)) this.#failed.reject(new Failure(message));
    else this.events.emit("lost", { id, pid, why: `could not start: ${message}` });
  }
}

function howItEnded({ reason, signal, code, error }: Exit): string {
  if (reason === "hung") return "was frozen, or blocked past a task's timeout, and has been killed";
  if (error !== undefined) return `crashed: ${messageOf(error)}`;
  return signal === undefined ? `exited with code ${code}` : `was ended by ${signal}`;
}

function whyNotStarted(exit: Exit): string {
  return exit.reason === "hung" ? "it was not ready after a minute" : `its process ${howItEnded(exit)}`;
}
