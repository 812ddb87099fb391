import { expect, test } from "vitest";
import { task } from "watchbill";
import { z } from "zod";
import { connectClient, gate, startNode } from "../support/nodes.js";
import { newStore, onBothStores } from "../support/stores.js";
import { begin, makeDue, YEARLY } from "./schedules.js";

onBothStores((kind) => {
  test("a paused key or a schema that hangs holds up no other schedule", async () => {
    const store = await newStore(kind);
    const client = connectClient(store);
    for (const id of ["free", "paused", "slow"]) await client.schedules.set(id, "job", { cron: YEARLY, input: id });
    await client.pause("job", { key: "paused" });
    await makeDue(store);
    const slow = gate();
    const input = z.string().refine((id) => id !== "slow" || slow.opened.then(() => true));
    const ran: string[] = [];
    await startNode(store, { tasks: [task("job", { input, key: (id) => id }, (id) => void ran.push(id))] });
    await expect
      .poll(async () => (await client.list()).tasks.map((run) => String(run.input)).sort())
      .toEqual(["free", "slow"]);
    slow.open();
    await client.resume("job", { key: "paused" });
    await expect.poll(() => ran.toSorted()).toEqual(["free", "paused", "slow"]);
  });

  test.runIf(kind === "postgres")("a schedule that a caller's transaction has locked holds up no other", async () => {
    const store = await newStore(kind);
    const { schedules } = connectClient(store);
    for (const id of ["locked", "other"]) await schedules.set(id, "job", { cron: YEARLY, input: id });
    await makeDue(store);
    const { tx, end } = await begin(store);
    await schedules.set("locked", "job", { cron: YEARLY, input: "changed", tx });
    const ran: string[] = [];
    await startNode(store, { tasks: [task("job", (input: string) => void ran.push(input))] });
    await expect.poll(() => ran).toEqual(["other"]);
    await end("commit");
    await expect.poll(() => ran).toEqual(["other", "changed"]);
  });
});
