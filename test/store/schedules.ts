import { randomNonce, realRandom } from "../../src/base/random.js";
import type { DueSchedule } from "../../src/store/contract.js";
import type { Store } from "../../src/store/store.js";
import type { TestStore } from "../support/stores.js";

const YEARLY = JSON.stringify({ pattern: "0 0 1 1 *", timeZone: "UTC", overlap: "skip", missed: "latest" });

/** Inserts yearly schedules, with the ids `prefix` + 1 and so on, whose next tick is at `dueAt`. */
export function addSchedules(place: TestStore, { prefix, count, dueAt, name = "job", input = "1" }) {
  return place.query(`
    with recursive numbers (n) as (select 1 union all select n + 1 from numbers where n < ${count})
    insert into watchbill.schedules (id, name, revision, next_at, due_at, spec, input)
    select '${prefix}' || n, '${name}', 0, ${dueAt}, ${dueAt}, '${YEARLY}', '${input}' from numbers`);
}

/** Gives one run to each schedule of a batch, and moves it far into the future. */
export async function tickDue(store: Store, names: string[], read?: DueSchedule[]) {
  const due =
    read ??
    (await store.readDueSchedules(
      names.map((name) => ({ name })),
      0,
    ));
  const toTick = ({ id, revision, input }: DueSchedule) => {
    const runs = [{ id: `${id}@0`, nonce: 0, priority: 0, input, at: 0 }];
    return { id, revision, runs, nextAt: 8e12, key: undefined, skipped: 0, error: undefined };
  };
  const batches = names.map((name) => ({ name, ticks: due.filter((each) => each.name === name).map(toTick) }));
  return store.tickSchedules(batches, randomNonce(realRandom));
}
