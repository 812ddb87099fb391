#!/usr/bin/env node
import { Command, CommanderError } from "commander";
import { ignore } from "../base/ignore.js";
import { VERSION } from "../base/version.js";
import { cancelCommand, deleteCommand, rescheduleCommand, retryCommand } from "./commands/change-tasks.js";
import { dashboardCommand } from "./commands/dashboard.js";
import { demoCommand } from "./commands/demo.js";
import { doctorCommand } from "./commands/doctor.js";
import { enqueueCommand } from "./commands/enqueue.js";
import { limitsCommand } from "./commands/limits.js";
import { listCommand } from "./commands/list.js";
import { membersCommand } from "./commands/members.js";
import { migrateCommand } from "./commands/migrate.js";
import { pauseCommand, resumeCommand } from "./commands/pause-resume.js";
import { runCommand } from "./commands/run.js";
import { schedulesCommand } from "./commands/schedules.js";
import { showCommand } from "./commands/show.js";
import { simulateCommand } from "./commands/simulate.js";
import { spaceCommand } from "./commands/space.js";
import { statusCommand } from "./commands/status.js";
import { stepsCommand } from "./commands/steps.js";
import { EXIT, Failure, sanitizeMessage, printError } from "./errors.js";
import { addSharedOptions } from "./connection/store.js";

const COMMANDS = {
  "Run:": [runCommand, enqueueCommand],
  "Look:": [statusCommand, listCommand, showCommand, stepsCommand, membersCommand, dashboardCommand, doctorCommand],
  "Change:": [
    retryCommand,
    rescheduleCommand,
    cancelCommand,
    deleteCommand,
    pauseCommand,
    resumeCommand,
    limitsCommand,
    schedulesCommand,
    spaceCommand,
    migrateCommand,
  ],
  "Try it out:": [demoCommand, simulateCommand],
};

/** Commander does not pass settings on to commands that were made apart from their parent. */
function configure(command: Command): Command {
  for (const subcommand of command.commands) configure(subcommand);
  addSharedOptions(command);
  return command.exitOverride().configureOutput({ outputError: (message, write) => write(sanitizeMessage(message)) });
}

const program = new Command("watchbill")
  .description("Durable background tasks for a fleet of Node.js processes, on SQLite or PostgreSQL.")
  .version(VERSION)
  .commandsGroup("Help:")
  .helpCommand(true)
  .enablePositionalOptions();
for (const [group, commands] of Object.entries(COMMANDS)) {
  for (const command of commands) program.addCommand(command().helpGroup(group));
}

// A closed pipe, as with `| head`, is not an error. What is printed from then on is dropped.
process.stderr.on("error", ignore);
process.stdout.on("error", ({ code, message }: NodeJS.ErrnoException) => {
  if (code !== "EPIPE") process.exitCode = printError(new Failure(`The output could not be written: ${message}.`));
});

try {
  await configure(program).parseAsync();
} catch (error) {
  // Commander has printed its own message, or the help that was asked for.
  if (error instanceof CommanderError) process.exitCode = error.exitCode === 0 ? 0 : EXIT.usage;
  else process.exitCode = printError(error);
}
