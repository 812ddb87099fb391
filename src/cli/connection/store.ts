import { type Command, Option } from "commander";
import type { StoreAccess } from "../../store/access.js";
import type { StoreOptions } from "../../store/settings/options.js";
import { DEFAULT_CONNECTIONS, MIN_CONNECTIONS } from "../../store/settings/pool-sizes.js";
import type { Client } from "../../client/types.js";
import { wholeNumberFrom } from "../input/flag-parsers.js";
import { envFileOption } from "./env-file.js";
import { passwordFromCommand } from "./password-command.js";

export interface StoreFlag {
  readonly store?: string | undefined;
  readonly schema?: string | undefined;
  readonly passwordCommand?: string | undefined;
  readonly maxConnections?: number | undefined;
}

class StoreOption extends Option {}

/** A command that has this option also gets those of `addSharedOptions`. */
export const storeOption = (): Option =>
  new StoreOption(
    "--store <location>",
    "a SQLite file or a postgres:// URL (default: $WATCHBILL_STORE, or ./watchbill.db)",
  );

/** Adds the options that commands share. */
export function addSharedOptions(command: Command): void {
  const hasStore = command.options.some((option) => option instanceof StoreOption);
  if (hasStore || command.commands.length === 0) command.addOption(envFileOption());
  if (!hasStore) return;
  command
    .option("--schema <name>", "the store's PostgreSQL schema (default: $WATCHBILL_SCHEMA, or watchbill)")
    .addOption(
      new Option(
        "--password-command <command>",
        "a shell command that prints the password for each new connection",
      ).env("WATCHBILL_PASSWORD_COMMAND"),
    );
}

export const maxConnectionsOption = (): Option =>
  new Option("--max-connections <count>", `PostgreSQL connections for each worker (default: ${DEFAULT_CONNECTIONS})`)
    .argParser(wholeNumberFrom(MIN_CONNECTIONS, 10_000))
    .env("WATCHBILL_MAX_CONNECTIONS");

/** Builds the `store` option from the flags. Each flag overrides its part of `base`. */
export function storeFrom(flags: StoreFlag, base: StoreOptions = {}): StoreOptions {
  const { store: url = base.url, schema = base.schema, maxConnections = base.maxConnections, passwordCommand } = flags;
  const password = passwordCommand ? passwordFromCommand(passwordCommand) : base.password;
  return { ...base, url, schema, maxConnections, password };
}

export interface Session {
  readonly client: Client;
  readonly access: StoreAccess;
}

/**
 * Runs `use` with a client, and closes it. A store that is missing or behind is refused and left as it is, unless
 * `create` is set: a mistyped path must not look like an empty queue.
 */
export async function withStore<Result>(
  flags: StoreFlag,
  use: (session: Session) => Promise<Result>,
  { create = false } = {},
): Promise<Result> {
  const { openClient } = await import("../../node/connect.js");
  const session = openClient({ store: storeFrom(flags), migrate: create });
  try {
    await session.access.store.ready();
    return await use(session);
  } finally {
    await session.client.stop();
  }
}
