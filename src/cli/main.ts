#!/usr/bin/env node
import { Command, CommanderError } from "commander";
import { VERSION } from "../base/version.js";
import { migrateCommand } from "./commands/migrate.js";
import { EXIT, fitToPrint, printError } from "./errors.js";

const COMMANDS = [migrateCommand];

/** Commander does not pass settings on to commands that were made apart from their parent. */
function configure(command: Command): Command {
  for (const subcommand of command.commands) configure(subcommand);
  return command.exitOverride().configureOutput({ outputError: (message, write) => write(fitToPrint(message)) });
}

const program = new Command("watchbill")
  .description("Durable background tasks for a fleet of Node.js processes, on SQLite or PostgreSQL.")
  .version(VERSION)
  .enablePositionalOptions();
for (const command of COMMANDS) program.addCommand(command());

// A reader that has seen enough, such as `head`, is no failure. What is printed from then on is dropped.
for (const stream of [process.stdout, process.stderr]) {
  stream.on("error", (error: NodeJS.ErrnoException) => {
    if (error.code !== "EPIPE") process.exitCode = EXIT.failed;
  });
}

try {
  await configure(program).parseAsync();
} catch (error) {
  // Commander has printed its own message, or the help that was asked for.
  if (error instanceof CommanderError) process.exitCode = error.exitCode === 0 ? 0 : EXIT.usage;
  else process.exitCode = printError(error);
}
