import { addOrders } from "../fixtures/tuples.mjs";
import { onBothStores, ourCases } from "../harness/cases.mjs";

export const about = "A take among a million tuples, against one among a thousand";

const TAKES = 100;
const SIZES = { "1k-tuples": 1000, "1m-tuples": 1_000_000 };

export const cases = ourCases({ variant: Object.keys(SIZES) });

export const columns = { oldestMs: "The oldest of its kind, ms", byValueMs: "One by its value, ms" };

export async function measure(entry, lab) {
  const orders = lab.scaled(SIZES[entry.variant]);
  const store = await lab.copyOf(entry.variant, entry.store, (empty) => addOrders(empty, orders));
  return lab.child("taker").call("timeTakes", store.location, { orders, takes: lab.scaled(TAKES) });
}

export const targets = (lookUp) =>
  onBothStores((store) =>
    Object.entries({ oldestMs: "the oldest tuple", byValueMs: "a tuple by its value" }).map(([figure, what]) => ({
      name: `taking ${what}, among a million / among a thousand`,
      value: lookUp(figure, store, "1m-tuples") / lookUp(figure, store, "1k-tuples"),
      atMost: 2,
    })),
  );
