import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { RetryAfterError, task } from "watchbill";
import { aborted, connectClient, gate, historyKinds, nodeOnNewStore, startNode } from "../support/nodes.js";
import { newStore, onBothStores } from "../support/stores.js";

onBothStores((kind) => {
  test("a stop claims no more, records what ends within the grace, and releases the rest without spending a retry", async () => {
    const stopping = gate();
    let reason: unknown;
    let begun = 0;
    const tasks = [
      task("endless", { retries: 0 }, async (_, run) => {
        begun++;
        return run.fence > 1 ? run.attempt : void (reason = await aborted(run.signal));
      }),
      task("about-to-throw", { retries: 0 }, async () => {
        begun++;
        await stopping.opened;
        throw new Error("boom");
      }),
      task("restless", () => Promise.reject(new RetryAfterError(0))),
    ];
    const { node, store } = await nodeOnNewStore(kind, { tasks });
    const client = connectClient(store);
    for (const { name } of tasks) await client.enqueue(name, undefined, { id: name });
    // A task reads as `running` before its node has the claim's reply, and a stop at that moment gives it back unstarted.
    await expect.poll(() => begun).toBe(2);
    const stopped = node.stop({ grace: 500 });
    stopping.open();
    await stopped;
    expect(reason).toMatchObject({ code: "STOPPED" });
    expect(await client.get("about-to-throw")).toMatchObject({ state: "dead" });
    expect(await client.counts()).toMatchObject({ running: 0 });
    expect(await store.query("select id from watchbill.nodes")).toEqual([]);
    expect(historyKinds(await client.get("endless"))).toContain("handed-back");
    expect(await (await startNode(store, { tasks: [tasks[0]] })).result("endless")).toBe(1);
    expect((await client.get("endless"))?.crashes).toBe(0);
  });

  test("nothing stays open after `stop`", async () => {
    const script = `import { connect, singleton, start, task } from "watchbill";
      const store = process.argv[1];
      const job = task("job", { cron: "0 0 1 1 *", throttle: { max: 5, per: "1h" } }, (_, run) => run.transaction("t", () => 1).then(() => run.sleep("s", "1h")));
      const idle = singleton("idle", ({ signal }) => new Promise((resolve) => signal.addEventListener("abort", resolve)));
      const [client, ...nodes] = [connect({ store }), ...(await Promise.all([1, 2].map(() => start({ store, tasks: [job], singletons: [idle] }))))];
      const waits = Promise.allSettled([client.space().take(["never"]), nodes[0].result((await client.enqueue(job)).id)]);
      await new Promise((resolve) => setTimeout(resolve, 300));
      await Promise.all([client, ...nodes].map((part) => part.stop()));
      await waits;
      await new Promise((resolve) => setTimeout(resolve, 100));
      await new Promise(setImmediate);
      console.log(process.getActiveResourcesInfo().filter((kind) => kind !== "PipeWrap" && kind !== "Immediate").join());`;
    const { stdout } = await promisify(execFile)(process.execPath, [
      "--input-type=module",
      "-e",
      script,
      (await newStore(kind)).location,
    ]);
    expect(stdout).toBe("\n");
  });

  test("short tasks are prefetched, and are released if a slow one would hold them up", async () => {
    const slow = gate();
    const mixed = task("mixed", (isSlow: boolean) => (isSlow ? (slow.opened as Promise<void>) : undefined));
    const store = await newStore(kind);
    const client = connectClient(store);
    const ids = await client.enqueueMany(
      mixed,
      Array.from({ length: 1000 }, (_, index) => ({ input: index === 500 })),
    );
    await startNode(store, { tasks: [mixed], slots: 1 });
    await expect.poll(() => client.counts()).toMatchObject({ done: 500, running: 1, waiting: 499 });
    expect(await client.get(ids[501].id)).toMatchObject({ attempts: 0, history: [{ kind: "enqueued" }] });
    slow.open();
    await expect.poll(async () => (await client.counts()).done).toBe(1000);
    expect(await store.query("select distinct attempts from watchbill.tasks")).toEqual([{ attempts: 1 }]);
  });

  test("nodes find each other with no set-up, and `node.cluster` works across the threads", async () => {
    const { node, store } = await nodeOnNewStore(kind, { tasks: [task("job", () => {})] });
    const other = await startNode(store);
    const heard: unknown[] = [];
    other.cluster.subscribe("news", (value) => heard.push(value));
    node.cluster.set("role", "web");
    await expect
      .poll(() => other.cluster.members().find(({ name }) => name === node.id))
      .toMatchObject({ status: "alive", state: { role: "web", "watchbill:node": { tasks: ["job"], slots: 24 } } });
    node.cluster.broadcast("news", new Date(1));
    await expect.poll(() => heard).toEqual([new Date(1)]);
  });
});

test("a singleton that ignores its signal leaves no timer after `stop`", async () => {
  const script = `import { singleton, start } from "watchbill";
    let begin;
    const begun = new Promise((resolve) => (begin = resolve));
    const deaf = singleton("deaf", () => new Promise(begin));
    const node = await start({ store: process.argv[1], singletons: [deaf], logger: false });
    await begun;
    await node.stop({ grace: 0 });
    await new Promise((resolve) => setTimeout(resolve, 100));
    await new Promise(setImmediate);
    console.log(process.getActiveResourcesInfo().includes("Timeout"));`;
  const { location } = await newStore("sqlite");
  const { stdout } = await promisify(execFile)(process.execPath, ["--input-type=module", "-e", script, location]);
  expect(stdout.trim()).toBe("false");
});
