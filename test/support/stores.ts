import { randomUUID } from "node:crypto";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import Sqlite from "better-sqlite3";
import pg from "pg";
import { describe, inject, onTestFinished } from "vitest";

export type StoreKind = "sqlite" | "postgres";

export const postgresUrl = inject("postgresUrl");

export function onBothStores(body: (kind: StoreKind) => void) {
  describe("sqlite", () => body("sqlite"));
  describe.skipIf(!postgresUrl)("postgres", () => body("postgres"));
}

/** Clean-ups run in reverse, so whatever a test makes later is gone before this is. */
export function tempFolder(cleanUp = onTestFinished) {
  const folder = mkdtempSync(join(tmpdir(), "watchbill-test-"));
  cleanUp(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

export async function queryPostgres(url, text, values: unknown[] = []) {
  const client = new pg.Client(url);
  await client.connect();
  try {
    return (await client.query(text, values)).rows;
  } finally {
    await client.end();
  }
}

export interface TestStore {
  readonly kind: StoreKind;
  readonly location: string;
  /** Plain SQL on a connection of its own. Write our tables as `watchbill.tasks` for both stores. */
  query(text: string): Promise<Record<string, unknown>[]>;
}

/** An empty store that lasts for the current test. A concurrent test passes its own `onTestFinished`. */
export async function newStore(kind: StoreKind, cleanUp = onTestFinished): Promise<TestStore> {
  if (kind === "sqlite") {
    const location = join(tempFolder(cleanUp), "store.db");
    const query = async (text) => {
      const database = new Sqlite(location, { timeout: 20_000 });
      try {
        const statement = database.prepare(text.replaceAll("watchbill.", "watchbill_"));
        return (statement.reader ? statement.all() : statement.run() && []) as Record<string, unknown>[];
      } finally {
        database.close();
      }
    };
    return { kind, location, query };
  }
  const name = `watchbill_test_${randomUUID().replaceAll("-", "")}`;
  await queryPostgres(postgresUrl, `create database ${name}`);
  cleanUp(async () => {
    await queryPostgres(postgresUrl, `drop database ${name} with (force)`);
  });
  const location = Object.assign(new URL(postgresUrl as string), { pathname: `/${name}` }).href;
  return { kind, location, query: (text) => queryPostgres(location, text) };
}
