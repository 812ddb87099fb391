// The three ways in which `watchbill run` can go on: until it is interrupted, until it is idle, or across changes of the code.
import { relative } from "node:path";
import { formatDuration } from "../../base/duration.js";
import { WatchbillError } from "../../base/errors.js";
import { ignore } from "../../base/ignore.js";
import { messageOf } from "../../base/message-of.js";
import { loadEnvFiles } from "../connection/env-file.js";
import { EXIT, Failure, sanitizeMessage } from "../errors.js";
import { formatCount, paint, plural, safe } from "../output/text.js";
import { interruption, whenAborted } from "../signals.js";
import { Fleet, type Tell } from "./fleet.js";
import type { PoolSettings } from "./pool.js";

/** With `--once`: everything ran, and at least one task died. */
const EXIT_TASKS_DIED = 3;

export class Run {
  readonly #settings: PoolSettings;
  readonly #needsToken: boolean;
  readonly #tell: Tell;
  readonly #signal = interruption(() => this.#fleet?.pool.kill());
  readonly #interrupted = whenAborted(this.#signal);
  #fleet: Fleet | undefined;

  constructor(settings: PoolSettings, needsToken: boolean, tell: Tell) {
    this.#settings = settings;
    this.#needsToken = needsToken;
    this.#tell = tell;
  }

  untilInterrupted(): Promise<void> {
    return this.#withFleet(async (fleet) => {
      await Promise.race([fleet.run(), this.#interrupted]);
      await this.#drain(fleet);
    });
  }

  once(): Promise<void> {
    return this.#withFleet(async (fleet) => {
      const result = await Promise.race([fleet.run(() => fleet.pool.untilIdle()), this.#interrupted]);
      if (!result) {
        await this.#drain(fleet);
        throw new Failure("The run was interrupted, so tasks that are due may be left.");
      }
      const lost = fleet.lost + (await fleet.pool.stop());
      const { done, dead, failed } = result;
      const counts = `${formatCount(done)} done, ${formatCount(dead)} dead, ${plural(failed, "failed attempt")}`;
      this.#tell("drained", { ...result, lost }, `Nothing more is due: ${counts}.`);
      if (lost > 0) throw new Failure(`${plural(lost, "worker")} did not stop in order, so the counts may be too low.`);
      if (dead > 0) process.exitCode = EXIT_TASKS_DIED;
    });
  }

  async watch(envFiles: readonly string[]): Promise<void> {
    const { SourceWatcher } = await import("./source-watcher.js");
    const watcher = new SourceWatcher(this.#settings.paths, envFiles);
    while (!this.#signal.aborted) {
      await watcher.takeSnapshot();
      const watching = new AbortController();
      const nextChange = (isBroken: boolean) =>
        Promise.race([watcher.nextChange(watching.signal, isBroken).catch(ignore), this.#interrupted]);
      try {
        reloadEnvFiles(envFiles);
        await this.#withFleet(async (fleet) => {
          const file = await Promise.race([fleet.run(), nextChange(false)]);
          if (file) this.#tellChange(file);
          else await this.#drain(fleet);
        });
      } catch (error) {
        if (!(error instanceof Failure || error instanceof WatchbillError)) throw error;
        const message = sanitizeMessage(error.message);
        this.#tell("failed", { message }, `${paint("red", message)}\nWaiting for a change.`);
        const file = await nextChange(true);
        if (file) this.#tellChange(file);
      } finally {
        watching.abort();
      }
    }
  }

  #tellChange(file: string): void {
    const text = `${safe(relative(".", file))} changed. Restarting once running tasks have ended.`;
    this.#tell("restarting", { file }, text);
  }

  async #withFleet(use: (fleet: Fleet) => Promise<void>): Promise<void> {
    const fleet = new Fleet(this.#settings, this.#needsToken, this.#tell);
    this.#fleet = fleet;
    await use(fleet).finally(() => fleet.stop());
  }

  async #drain({ pool }: Fleet): Promise<void> {
    const { graceMs } = this.#settings;
    const stopping = `Stopping. Running tasks have ${formatDuration(graceMs)}; Ctrl-C again ends them now.`;
    this.#tell("draining", { graceMs }, stopping);
    const killed = await pool.stop();
    const unclean = `${plural(killed, "worker")} did not stop in order. The next node to run takes over what was left.`;
    this.#tell("stopped", { killed }, killed === 0 ? "Stopped." : unclean);
    if (killed > 0) process.exitCode = EXIT.failed;
  }
}

function reloadEnvFiles(files: readonly string[]): void {
  try {
    loadEnvFiles(files);
  } catch (error) {
    throw new Failure(`A file of --env-file cannot be read: ${messageOf(error)}.`);
  }
}
