import { expect, test } from "vitest";
import { PermanentError, task } from "watchbill";
import { z } from "zod";
import { connectClient, eventually, gate, historyKinds, nodeOnNewStore, untilState } from "../support/nodes.js";
import { openStore, stepRecord } from "../support/open-store.js";
import { newStore, onBothStores } from "../support/stores.js";

onBothStores((kind) => {
  test("a retry with a new input checks it, and the key and tags follow it", async () => {
    const options = { input: z.string(), key: (to: string) => to, tags: (to: string) => [to] };
    const mail = task("mail", options, (to) => {
      if (to === "bad") throw new PermanentError("no");
      return to;
    });
    const { node, store } = await nodeOnNewStore(kind, { tasks: [mail] });
    const client = connectClient(store);
    for (const id of ["a", "b"]) await node.enqueue(mail, "bad", { id });
    await untilState(node, "b", "dead");
    await untilState(node, "a", "dead");

    await expect(node.retry("a", { input: 1 })).rejects.toMatchObject({ code: "INVALID_INPUT" });
    await expect(client.retry(task("other"), "a")).rejects.toMatchObject({ code: "ID_CONFLICT" });
    expect([await client.retry(mail, "a", { input: "ada" }), await client.retry("b", { input: "bo" })]).toEqual([
      true,
      true,
    ]);
    for (const [id, to] of [
      ["a", "ada"],
      ["b", "bo"],
    ])
      await eventually(async () =>
        expect(await node.get(id)).toMatchObject({ result: to, key: to, tags: [to, "bad"].sort() }),
      );
    expect(await node.retry("a", { input: "late" })).toBe(false);
    expect((await node.get("a"))?.input).toBe("ada");
  });

  test("a retry from a step runs it and the later ones again under new keys, and revives no replaced child", async () => {
    const calls: [step: string, key: string][] = [];
    const child = task("child");
    const flow = task("flow", async (isSlow: boolean, run) => {
      for (const name of ["a", "b"])
        await run.step(name, ({ idempotencyKey }) => void calls.push([name, idempotencyKey]));
      await run.spawn("c", child);
      if (isSlow) await run.sleep("rest", "1h");
    });
    const { node } = await nodeOnNewStore(kind, { tasks: [flow] });
    await node.enqueue(flow, false, { id: "f" });
    await node.result("f");
    await expect(node.retry("f", { from: "z" })).rejects.toThrow(/`from` cannot be 'z'/);
    expect([await node.retry("f"), await node.retry("f", { from: "b", input: true })]).toEqual([false, true]);
    const info = await untilState(node, "f", "suspended");
    expect(calls.map(([step]) => step)).toEqual(["a", "b", "b"]);
    expect(calls[2][1]).not.toBe(calls[1][1]);
    expect(historyKinds(info).slice(0, 5)).toEqual(["enqueued", "started", "step", "done", "retried"]);
    expect(await node.retry("f", { from: "b" })).toBe(false);

    await node.cancel("f");
    await node.retry("f", { from: "c", input: false });
    await node.result("f");
    // The oldest child comes back with the task, because no step that this retry forgot had spawned it.
    expect((await node.list({ parent: "f" })).tasks.map(({ state }) => state)).toEqual([
      "waiting",
      "cancelled",
      "waiting",
    ]);
  });

  test("reschedule moves a task in time and priority, and cuts a step's backoff short", async () => {
    let tries = 0;
    const held = gate();
    const flaky = task("flaky", { backoff: { initial: "1h" } }, (_, run) =>
      run.step("s", () => (++tries === 1 ? Promise.reject(new Error("once")) : tries)),
    );
    const started: string[] = [];
    const keyed = task(
      "keyed",
      { key: () => "k", concurrencyPerKey: 1 },
      (_, run) => (started.push(run.id), held.opened),
    );
    const { node } = await nodeOnNewStore(kind, { tasks: [flaky, keyed] });
    await node.enqueue(flaky, undefined, { id: "f" });
    await untilState(node, "f", "scheduled");
    expect((await node.steps("f")).steps).toMatchObject([{ status: "retrying", error: { message: "once" } }]);
    expect(await node.reschedule("f", { delay: 0 })).toBe(true);
    expect(await node.result("f")).toBe(2);
    expect(historyKinds(await node.get("f"))).toContain("rescheduled");

    await node.enqueueMany(keyed, [{ id: "a" }, { id: "b" }, { id: "c" }]);
    await untilState(node, "a", "running");
    const at = new Date(Date.now() + 3_600_000);
    expect([await node.reschedule("a", { at }), await node.reschedule("b", { at, priority: 5 })]).toEqual([
      false,
      true,
    ]);
    expect(await node.get("b")).toMatchObject({ state: "scheduled", runAt: at, priority: 5 });
    held.open();
    await node.result("c");
    await node.reschedule("b", { at: 0 });
    await node.result("b");
    expect(started).toEqual(["a", "c", "b"]);
    await expect(node.reschedule("b", {})).rejects.toMatchObject({ code: "INVALID_OPTION" });
  });

  test("repeats change nothing more, and steps come in pages that are bounded in bytes", async () => {
    const place = await newStore(kind);
    const { store, join, enqueue, claim } = openStore(place.location);
    const client = connectClient(place);
    await join("node");
    await enqueue("t");
    for (const [priority, nonce] of [
      [1, 1],
      [2, 2],
      [1, 1],
    ])
      expect(await store.reschedule("t", { priority }, nonce)).toBe(true);
    expect((await client.get("t"))?.priority).toBe(2);

    const [first] = await claim("node");
    const value = JSON.stringify("x".repeat(1_000_000));
    for (const [position, name] of ["f", "e", "d", "c", "b", "a"].entries())
      await store.recordStepAlone(stepRecord(first, name, { position, value }));
    const page = await client.steps("t");
    const next = await client.steps("t", { cursor: page.cursor, limit: 1 });
    const last = await client.steps("t", { cursor: next.cursor });
    expect([page, next, last].map(({ steps }) => steps.map(({ name }) => name).join(""))).toEqual(["fedc", "b", "a"]);
    expect([last.cursor, (last.steps[0].result as string).length]).toEqual([undefined, 1_000_000]);
    await expect(client.steps("nobody")).rejects.toMatchObject({ code: "NOT_FOUND" });

    const repair = { seq: first.seq, from: "e" };
    await store.finish([{ task: first, kind: "done", result: "1" }]);
    await store.retry(["t"], 3, repair);
    const [second] = await claim("node");
    await store.recordStepAlone(stepRecord(second, "e", { position: 1 }));
    await store.finish([{ task: second, kind: "done", result: "2" }]);
    expect((await store.retry(["t"], 3, repair)).changed).toBe(1);
    expect([(await client.get("t"))?.result, (await client.steps("t")).steps.length]).toEqual([2, 2]);
  });
});
