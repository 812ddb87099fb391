import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { Command, Option } from "commander";
import { realClock } from "../../base/clock.js";
import { type HttpOptions, parseHttpAddress } from "../../http/options.js";
import { durationInMs, wholeNumberFrom } from "../input/flag-parsers.js";
import { usageError } from "../errors.js";
import { type JsonFlag, jsonOption, report } from "../output/print.js";
import { reapOrphans } from "../run/reaper.js";
import { maxConnectionsOption, type StoreFlag, storeOption } from "../connection/store.js";
import { paint, quoted, timeOfDay } from "../output/text.js";

interface RunFlags extends StoreFlag, JsonFlag {
  readonly workers: number;
  readonly grace: number;
  readonly http?: HttpOptions;
  /** False with `--no-token`. */
  readonly token: boolean;
  readonly once?: boolean;
  readonly watch?: boolean;
  readonly envFile?: string[];
}

export function runCommand(): Command {
  return new Command("run")
    .description("run the tasks and singletons that files export, on supervised processes")
    .argument("<paths...>", ".ts or .js files, or folders of them; an export `options` goes to start()")
    .option("--watch", "when the code changes, let running tasks end, and restart")
    .addOption(new Option("--once", "run what is due, then exit: with 3 if a task died").conflicts("watch"))
    .option("-w, --workers <count>", "how many processes", wholeNumberFrom(1, 256), 1)
    .addOption(
      new Option("--grace <duration>", "how long running tasks may go on after Ctrl-C or SIGTERM")
        .argParser(durationInMs)
        .default(25_000, "25s"),
    )
    .option(
      "--http <address>",
      "serve probes, metrics and the dashboard on a port, or host:port; any host but loopback needs $WATCHBILL_TOKEN",
      parseHttpAddress,
    )
    .option("--no-token", "ask for no token, on loopback only; never behind a reverse proxy")
    .addOption(storeOption())
    .addOption(maxConnectionsOption())
    .addOption(jsonOption())
    .action(run);
}

async function run(paths: string[], flags: RunFlags): Promise<void> {
  reapOrphans();
  const missing = paths.find((path) => !existsSync(path));
  if (missing !== undefined) throw usageError(`There is no file or folder ${quoted(missing)}.`);
  const { Run } = await import("../run/modes.js");
  const { workers, store, schema, passwordCommand, maxConnections, http, once, grace: graceMs } = flags;
  const connection = { store, schema, passwordCommand, maxConnections };
  const settings = { ...connection, paths: paths.map((path) => resolve(path)), http, workers, graceMs, once };
  const running = new Run(settings, flags.token, (event, facts, text) => {
    const at = realClock.wallNow();
    report(flags, { event, at: new Date(at), ...facts }, () => `${paint("dim", timeOfDay(at))} ${text}`);
  });
  if (flags.watch) return running.watch(flags.envFile ?? []);
  return once ? running.once() : running.untilInterrupted();
}
