import { existsSync, rmSync, statSync } from "node:fs";
import Sqlite from "better-sqlite3";
import { expect, onTestFinished, test, vi } from "vitest";
import { task } from "watchbill";
import { connectClient, gate, startNode } from "../support/nodes.js";
import { openStore } from "../support/open-store.js";
import { newStore } from "../support/stores.js";

/** Stops every timer that is set from now on, so that nothing can be found by polling. */
function stopTimers() {
  vi.useFakeTimers({ toFake: ["setTimeout"] });
  onTestFinished(() => void vi.useRealTimers());
}

async function listeningStore(location: string) {
  const { store } = openStore(location);
  store.listen();
  await store.readFleet();
  const nextHint = () => new Promise((resolve) => store.hints.on(resolve));
  await nextHint();
  return nextHint;
}

test("a SQLite store hears of another connection's enqueue without polling", async () => {
  const store = await newStore("sqlite");
  const client = connectClient(store);
  await client.counts();
  stopTimers();
  const { store: listener } = openStore(store.location);
  listener.listen();
  await listener.readFleet();
  const hint = new Promise((resolve) => listener.hints.on(resolve));
  await client.enqueue("job");
  expect(await hint).toEqual({ kind: "changed" });
  expect(statSync(`${store.location}-wake`).mode & 0o777).toBe(0o600);
});

test("a plain client on SQLite hears of a result without polling", async () => {
  const store = await newStore("sqlite");
  const { open, opened } = gate();
  const started = gate();
  const job = task("job", () => (started.open(), opened));
  await startNode(store, { tasks: [job] });
  const client = connectClient(store);
  const { id } = await client.enqueue(job);
  await started.opened;
  stopTimers();
  const result = client.result(id);
  await client.counts();
  for (let turn = 0; turn < 5; turn++) await new Promise(setImmediate);
  open("done");
  expect(await result).toBe("done");
});

test("a commit by another program is heard, also once the wake file is gone", async () => {
  const store = await newStore("sqlite");
  const nextHint = await listeningStore(store.location);
  rmSync(`${store.location}-wake`);
  const hint = nextHint();
  new Sqlite(store.location).exec("create table orders (n)").close();
  expect(await hint).toEqual({ kind: "changed" });
  expect(existsSync(`${store.location}-wake`)).toBe(false);
});
