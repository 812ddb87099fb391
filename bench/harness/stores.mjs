import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, cpSync, fsyncSync, mkdtempSync, openSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import Database from "better-sqlite3";
import { Redis } from "ioredis";
import pg from "pg";
import { freePort } from "../../test/support/postgres-server.mjs";

// A store has a `kind` and a `location`, which is all that a child process needs. `settle()` finishes the writing that
// loading has left over, so that none of it falls into a measurement. A new store may begin as a copy of a settled one.

/** Connects when first asked, and gives the rows. */
function postgresConnection(connectionString) {
  let connecting;
  return {
    query: async (text, values) => {
      connecting ??= new pg.Client({ connectionString }).connect();
      return (await (await connecting).query(text, values)).rows;
    },
    close: async () => {
      await (await connecting)?.end();
      connecting = undefined;
    },
  };
}

async function administer(server, statement) {
  const { query, close } = postgresConnection(server.url);
  await query(statement).finally(close);
}

let databases = 0;

export async function postgresStore(server, original) {
  const name = `bench${++databases}`;
  await administer(server, `create database ${name} ${original ? `template ${original.name} strategy file_copy` : ""}`);
  const location = server.url.replace(/postgres$/, name);
  const { query, close } = postgresConnection(location);
  return {
    kind: "postgres",
    location,
    name,
    query,
    async settle() {
      // Autovacuum would do this within a minute, in the middle of some runs and not of others.
      await query("vacuum analyze");
      await query("checkpoint");
      await close();
    },
    async remove() {
      await close();
      await administer(server, `drop database ${name} with (force)`);
    },
  };
}

function newFolder(original) {
  const folder = mkdtempSync(join(tmpdir(), "watchbill-bench-"));
  if (original) cpSync(original.folder, folder, { recursive: true });
  for (const name of readdirSync(folder, { recursive: true })) {
    const file = openSync(join(folder, name));
    fsyncSync(file);
    closeSync(file);
  }
  return folder;
}

export function sqliteStore(original) {
  const folder = newFolder(original);
  const location = join(folder, "store.db");
  let database;
  const close = () => {
    database?.close();
    database = undefined;
  };
  const store = {
    kind: "sqlite",
    location,
    folder,
    async query(text, values = []) {
      database ??= new Database(location);
      // SQLite has no schemas, so Watchbill's tables have a prefix there.
      const statement = database.prepare(text.replaceAll("watchbill.", "watchbill_"));
      return statement.reader ? statement.all(values) : statement.run(values) && [];
    },
    async settle() {
      await store.query("pragma wal_checkpoint(truncate)");
      close();
    },
    remove() {
      close();
      rmSync(folder, { recursive: true });
    },
  };
  return store;
}

/** A server of its own, which syncs every write before it answers. */
export async function redisStore(original) {
  const folder = newFolder(original);
  const port = await freePort();
  const settings = { bind: "127.0.0.1", port, dir: folder, appendonly: "yes", appendfsync: "always", save: "" };
  const flags = Object.entries(settings).flatMap(([name, value]) => [`--${name}`, String(value)]);
  const server = spawn("redis-server", flags);
  await new Promise((resolve, reject) => {
    server.stdout.on("data", (text) => text.includes("Ready to accept connections") && resolve());
    server.on("error", (cause) => reject(new Error("Install Redis: apt-get install redis-server", { cause })));
    server.on("exit", (code) => reject(new Error(`redis-server ended with ${code}.`)));
  });
  const exited = once(server, "exit");
  const location = `redis://127.0.0.1:${port}`;
  const client = new Redis(location);
  return {
    kind: "redis",
    location,
    folder,
    client,
    settle() {},
    async remove() {
      client.disconnect();
      server.kill("SIGKILL");
      await exited;
      rmSync(folder, { recursive: true });
    },
  };
}
