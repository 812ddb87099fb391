import { statSync } from "node:fs";
import { resolve } from "node:path";
import { Command, Option } from "commander";
import { realClock } from "../../base/clock.js";
import { formatDuration } from "../../base/duration.js";
import { durationInMs, wholeNumberFrom } from "../arguments.js";
import { EXIT, usageError } from "../errors.js";
import { type JsonFlag, jsonOption, report } from "../output.js";
import type { Serving } from "../run/pool.js";
import { interruption, whenAborted } from "../signals.js";
import { type StoreFlag, storeOption } from "../store.js";
import { nameSome, paint, plural, safe, safeLines, timeOfDay } from "../text.js";

interface RunFlags extends StoreFlag, JsonFlag {
  readonly workers: number;
  readonly grace: number;
}

export function runCommand(): Command {
  return new Command("run")
    .description("run the tasks and singletons that a file exports, on supervised processes")
    .argument("<file>", "a .ts or .js file; its export `options` goes to start()")
    .option("-w, --workers <count>", "how many processes", wholeNumberFrom(1, 256), 1)
    .addOption(
      new Option("--grace <duration>", "how long running tasks may go on after Ctrl-C or SIGTERM")
        .argParser(durationInMs)
        .default(25_000, "25s"),
    )
    .addOption(storeOption())
    .addOption(jsonOption())
    .action(run);
}

async function run(file: string, flags: RunFlags): Promise<void> {
  if (!statSync(file, { throwIfNoEntry: false })?.isFile()) throw usageError(`There is no file ${resolve(file)}.`);
  const { WorkerPool } = await import("../run/pool.js");
  const { workers, store, grace: graceMs } = flags;
  const pool = new WorkerPool({ file: resolve(file), store, workers, graceMs });
  const tell = (event: string, facts: object, text: string): void => {
    const at = realClock.wallNow();
    report(flags, { event, at: new Date(at), ...facts }, () => `${paint("dim", timeOfDay(at))} ${text}`);
  };

  let isAnnounced = false;
  pool.events.on("ready", ({ id, pid, node, ...serving }) => {
    if (!isAnnounced) tell("serving", serving, describe(serving));
    isAnnounced = true;
    tell("ready", { worker: id, pid, node }, `${id} is ready ${paint("dim", `(pid ${pid}, ${node})`)}`);
  });
  pool.events.on("lost", ({ id, pid, why }) => {
    tell("lost", { worker: id, pid, why }, paint("yellow", `${id} (pid ${pid}) ${safeLines(why)}`));
  });

  const interrupted = whenAborted(interruption(() => pool.kill()));
  try {
    await Promise.race([pool.start().then(() => pool.failed), interrupted]);
  } catch (error) {
    await pool.stop();
    throw error;
  }
  tell("draining", { graceMs }, `Stopping. Running tasks have ${formatDuration(graceMs)}; Ctrl-C again ends them now.`);
  const killed = await pool.stop();
  const unclean = `${plural(killed, "worker")} did not stop in order. The next node to run takes over their tasks.`;
  tell("stopped", { killed }, killed === 0 ? "Stopped." : unclean);
  if (killed > 0) process.exitCode = EXIT.failed;
}

function describe({ tasks, singletons, store }: Omit<Serving, "node">): string {
  const some = (noun: string, names: readonly string[]): string[] =>
    names.length === 0 ? [] : [`${plural(names.length, noun)} (${nameSome(names)})`];
  return `Running ${[...some("task", tasks), ...some("singleton", singletons)].join(" and ")} on ${safe(store)}`;
}
