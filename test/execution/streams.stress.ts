import { expect, test } from "vitest";
import { message, task } from "watchbill";
import { nodeOnNewStore, untilState } from "../support/nodes.js";
import { onBothStores } from "../support/stores.js";

const MEGABYTE = "x".repeat(1_000_000);

onBothStores((kind) => {
  test("a stream has a limit in each round, and an endless task keeps only its latest chunks", async () => {
    const talker = task("talker", async (chunks: number, run) => {
      await run.step("talk", async ({ emit }) => {
        for (let n = 0; n < chunks; n++) await emit(MEGABYTE);
      });
      return run.continueAsNew(await run.receive("more", message<number>("more")));
    });
    const { node, store } = await nodeOnNewStore(kind, { tasks: [talker] });
    const { id } = await node.enqueue(talker, 40);
    await untilState(node, id, "suspended");
    const slow = node.watch(id);
    const { value: first } = await slow.next();
    await Promise.all([40, 68].map((chunks) => node.send(id, "more", chunks)));
    const dead = await untilState(node, id, "dead");
    expect(dead.error).toMatchObject({ code: "VALUE_TOO_LARGE", message: expect.stringContaining("64 MiB") });
    const [{ kept }] = await store.query("select count(*) as kept from watchbill.chunks");
    expect(Number(kept)).toBe(68 + 67);

    await expect(slow.next()).rejects.toMatchObject({ code: "WATCH_GAP" });
    await expect(node.watch(id, { after: first.cursor }).next()).rejects.toMatchObject({ code: "WATCH_GAP" });
    let chunks = 0;
    for await (const { type } of node.watch(id)) chunks += Number(type === "chunk");
    expect(chunks).toBe(68 + 67);
  });
});
