import { expect, test } from "vitest";
import { batch, task } from "watchbill";
import { aborted, connectClient, emptyItems, eventually, startNode, times, untilState } from "../support/nodes.js";
import { newStore, onBothStores } from "../support/stores.js";

onBothStores((kind) => {
  test("large batches that are running leave the node's other slots in use", async () => {
    let calls = 0;
    const slow = batch("slow", { max: 1000 }, async (_, { signal }) => {
      calls++;
      await aborted(signal);
    });
    const other = task("other", () => {});
    const store = await newStore(kind);
    await connectClient(store).enqueueMany(slow, emptyItems(5000));
    const node = await startNode(store, { tasks: [slow, other], slots: 6 });
    await expect.poll(() => calls, { timeout: 10_000 }).toBe(5);
    await untilState(node, (await node.enqueue(other)).id, "done");
  });

  test.for([{}, { key: () => "one", concurrencyPerKey: 1 }])(
    "a batch is full at 16 MB of input: %j",
    async (options) => {
      const sizes: number[] = [];
      const save = batch(
        "save",
        { max: 20, wait: "1h", ...options },
        (inputs: string[]) => void sizes.push(inputs.length),
      );
      const store = await newStore(kind);
      await connectClient(store).enqueueMany(
        save,
        times(18, () => ({ input: "x".repeat(990_000) })),
      );
      const node = await startNode(store, { tasks: [save] });
      await expect.poll(() => sizes, { timeout: 10_000 }).toEqual([16]);
      await node.drain();
      expect(sizes).toEqual([16, 2]);
    },
  );

  test("one claim starts the small batches of several keys, however large `max` is", async () => {
    let calls = 0;
    let startedTogether: number | undefined;
    const save = batch("save", { max: 1000, key: (input: number) => String(input) }, async () => {
      calls++;
      await Promise.resolve();
      startedTogether ??= calls;
    });
    const store = await newStore(kind);
    await connectClient(store).enqueueMany(
      save,
      times(8, (input) => ({ input })),
    );
    const node = await startNode(store, { tasks: [save], slots: 8 });
    await eventually(async () => expect(await node.counts()).toMatchObject({ done: 8 }));
    expect(startedTogether).toBe(8);
  });
});
