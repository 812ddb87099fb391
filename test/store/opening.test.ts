import { execFile } from "node:child_process";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { afterEach, expect, test, vi } from "vitest";
import { connect, start } from "watchbill";
import { VERSION } from "../../src/base/version.js";
import { redact, urlsByHost } from "../../src/store/settings/url.js";
import { MIGRATIONS } from "../../src/store/migrations/migrate.js";
import { connectClient } from "../support/nodes.js";
import { newStore, onBothStores, tempFolder } from "../support/stores.js";

afterEach(() => vi.unstubAllEnvs());

onBothStores((kind) => {
  test("ten processes that find the store empty at once migrate it once, beside the user's own tables", async () => {
    const store = await newStore(kind);
    await store.query("create table tasks (mine text)");
    const script = `import { connect } from "watchbill";
      const client = connect({ store: process.argv[1] });
      await client.enqueue("job", 1);
      await client.stop();`;
    const run = () => promisify(execFile)(process.execPath, ["--input-type=module", "-e", script, store.location]);
    await Promise.all(Array.from({ length: 10 }, run));
    expect(await store.query("select version from watchbill.migrations")).toHaveLength(MIGRATIONS.length);
    expect(await connectClient(store).counts()).toMatchObject({ waiting: 10 });
    expect(await store.query("select * from tasks")).toEqual([]);
  });

  test("a newer format is refused, unless its changes only add", async () => {
    const store = await newStore(kind);
    await connectClient(store).counts();
    await store.query(`insert into watchbill.migrations values (${MIGRATIONS.length + 1}, 1, 0)`);
    await connectClient(store).counts();
    await store.query("insert into watchbill.migrations values (99, 0, 0)");
    await expect(connectClient(store).counts()).rejects.toMatchObject({
      code: "STORE_TOO_NEW",
      message: expect.stringMatching(/format 99.*Upgrade/),
    });
    await expect(start({ store: store.location })).rejects.toMatchObject({ code: "STORE_TOO_NEW" });
  });

  test("with `migrate: false` a missing store is reported and not made", async () => {
    const { location } = await newStore(kind);
    await expect(start({ store: location, migrate: false })).rejects.toMatchObject({ code: "STORE_MISSING" });
    expect(existsSync(location)).toBe(false);
  });
});

test("production has no default store, which a client reports only when it is used", async () => {
  vi.stubEnv("NODE_ENV", "production");
  vi.stubEnv("WATCHBILL_STORE", "");
  const required = { code: "STORE_REQUIRED" };
  await expect(start()).rejects.toMatchObject(required);
  const client = connect({ store: { url: undefined, schema: "jobs" } });
  await expect(client.enqueue("job", 1)).rejects.toMatchObject(required);
  await expect(client.counts()).rejects.toMatchObject(required);
  await expect(client.result("id")).rejects.toMatchObject(required);
  await expect(client.space().take(["job"])).rejects.toMatchObject(required);
  await client.stop();
});

test("a file that is no database is named, and left as it is", async () => {
  const location = join(tempFolder(), "notes.txt");
  writeFileSync(location, "x".repeat(5000));
  await expect(connectClient({ location }).counts()).rejects.toMatchObject({
    code: "STORE_REFUSED",
    message: expect.stringMatching(/notes\.txt.*not a database/),
  });
  expect(readFileSync(location, "utf8")).toBe("x".repeat(5000));
});

test.each(["mysql://me:hunter2@db/app", "postgres:/me:hunter2@db/app", "host=db password=hunter2"])(
  "%s is not taken for a file's path",
  (store) => {
    expect(() => connect({ store })).toThrow(/^`store` cannot be (?!.*hunter2)/);
  },
);

test.each([
  "postgres://me:hunter2@db:5432/app",
  "postgres://me:hun/te#r?2@db:5432/app",
  "postgres://me:hunter@2@db:5432/app?sslmode=require",
  "postgres://me@db:5432/app?password=hunter@2",
])("%s is printed without its password", (url) => {
  expect(redact(url)).toBe("postgres://me@db:5432/app");
});

test("a URL may list several hosts", () => {
  expect(urlsByHost("postgres://me:pw@a,[::1]:5433/app?application_name=x&sslmode=disable")).toEqual([
    "postgres://me:pw@a/app?sslmode=disable",
    "postgres://me:pw@[::1]:5433/app?sslmode=disable",
  ]);
});

test("the version that nodes gossip is the package's", () => {
  expect(VERSION).toBe(JSON.parse(readFileSync("package.json", "utf8")).version);
});
