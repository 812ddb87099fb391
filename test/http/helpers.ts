import { fork } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { onTestFinished } from "vitest";
import { dashboard } from "watchbill/dashboard";
import { connectClient } from "../support/nodes.js";
import { newStore, type StoreKind, type TestStore } from "../support/stores.js";

export const TOKEN = "correct-horse-battery-staple";

/** Its path, or nothing if the tests that need it are to be skipped. */
export function findProgram(names: string[], debianPackage: string) {
  const paths = names.flatMap((name) => process.env.PATH!.split(delimiter).map((folder) => join(folder, name)));
  const path = paths.find((candidate) => existsSync(candidate));
  const advice = `Put ${names[0]} on PATH (Debian: apt-get install ${debianPackage}).`;
  if (!path && process.env.CI === "true")
    throw new Error(`Tests that need ${names[0]} cannot be skipped in CI. ${advice}`);
  if (!path) console.warn(`Skipping the tests that need ${names[0]}. ${advice}`);
  return path;
}

/** A dashboard's API, with no server in between. */
export function apiOf(client) {
  const handle = dashboard(client, { authorize: () => true });
  const call =
    (method: string) =>
    async (path: string, params = {}, body?: string) => {
      const query = new URLSearchParams(JSON.parse(JSON.stringify(params)));
      const response = await handle(new Request(`http://localhost/api/${path}?${query}`, { method, body }));
      return { status: response.status, ...((await response.json()) as object) } as Record<string, never>;
    };
  return { get: call("GET"), post: call("POST") };
}

/** A node in a process of its own, whose task "order" hangs in its second step unless `finishes` is set. */
export async function startWorker(store: { location: string }, options: { finishes?: boolean; traces?: boolean } = {}) {
  const child = fork(
    new URL("./fixtures/worker.mjs", import.meta.url),
    [JSON.stringify({ store: store.location, ...options })],
    {
      execArgv: [],
    },
  );
  const exited = once(child, "exit");
  const kill = async () => {
    child.kill("SIGKILL");
    await exited;
  };
  onTestFinished(kill);
  const messages: Record<string, never>[] = [];
  child.on("message", (message) => messages.push(message as never));
  const [{ id }] = await once(child, "message");
  return { id: id as string, messages, kill };
}

/** Rows `t1`, `t2`, … straight into the table. Each column is SQL in terms of `n`. */
export function fill(store: TestStore, count: number, columns: Record<string, string>) {
  const { name = "'job'", state = "'waiting'", rank = "0", key = "null", error = "null", parent = "null" } = columns;
  const { id = "'t' || n", createdAt = "1", endedAt = "2000 + n % 4" } = columns;
  return store.query(`
    with recursive numbers (n) as (select 1 union all select n + 1 from numbers where n < ${count})
    insert into watchbill.tasks (id, name, state, rank, key, error, parent, created_at, scheduled_at, run_at, ended_at, version, nonce, input)
    select ${id}, ${name}, ${state}, ${rank}, ${key}, ${error}, ${parent}, ${createdAt}, 1, 1000 + n,
      case when ${state} in ('done', 'dead', 'cancelled') then ${endedAt} end, 1, 0, 'null' from numbers order by n`);
}

/** A new store with its tables, and no node. */
export async function migrated(kind: StoreKind) {
  const store = await newStore(kind);
  const client = connectClient(store);
  await client.counts();
  return { store, client, api: apiOf(client) };
}

export async function allPages(api, filter) {
  const ids: string[] = [];
  let cursor;
  do {
    const page = await api.get("tasks", { ...filter, cursor });
    ids.push(...page.tasks.map(({ id }) => id));
    cursor = page.cursor;
  } while (cursor);
  return ids;
}
