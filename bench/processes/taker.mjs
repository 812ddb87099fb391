import assert from "node:assert/strict";
import { ANY, start } from "../../dist/index.js";
import { median, range } from "../harness/numbers.mjs";
import { nowMs } from "../harness/time.mjs";

const WARM_UPS = 50;

/** Takes orders, and writes each again so that the space keeps its size. */
export async function timeTakes(store, { orders, takes }) {
  const node = await start({ store });
  const space = node.space();
  const timeOne = async (pattern) => {
    const beganAt = nowMs();
    const loan = await space.take(pattern);
    const elapsedMs = nowMs() - beganAt;
    assert(pattern[1] === ANY || pattern[1] === loan.tuple[1]);
    await loan.ack();
    await space.write(loan.tuple);
    return elapsedMs;
  };
  const [oldest, byValue] = [[], []];
  for (const _ of range(WARM_UPS + takes)) {
    oldest.push(await timeOne(["order", ANY]));
    byValue.push(await timeOne(["order", Math.floor(Math.random() * orders)]));
  }
  await node.stop();
  return { oldestMs: median(oldest.slice(WARM_UPS)), byValueMs: median(byValue.slice(WARM_UPS)) };
}
