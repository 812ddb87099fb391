import { hasUnfinished } from "../contestants/watchbill.mjs";
import { FEATURES } from "../fixtures/features.mjs";
import { BASELINE, buildBaseline } from "../harness/baseline.mjs";
import { onBothStores, STORES } from "../harness/cases.mjs";
import { combinations } from "../harness/numbers.mjs";
import { perSecond, sleep, until } from "../harness/time.mjs";

export const about = "Each feature through the public API, at two sizes, against version 0.1.0";

const SIZES = ["small", "large"];
const SETTLE_MS = 3000;

export const cases = combinations({
  work: Object.keys(FEATURES),
  store: STORES,
  size: SIZES,
  contestant: ["watchbill", BASELINE],
}).filter(({ work, contestant }) => contestant !== BASELINE || !FEATURES[work].isNew);

export const columns = {
  rate: "A second",
  cpuUs: "Node's CPU, µs each",
  memoryMb: "MB at the end",
  ms: "Median ms",
  startMs: "To its start, ms",
  idleShare: "Idle, % of a core",
};

export async function measure(entry, lab) {
  if (entry.contestant === BASELINE) buildBaseline();
  const feature = FEATURES[entry.work];
  const size = lab.scaled(feature.sizes[SIZES.indexOf(entry.size)]);
  const store = await lab.store(entry.store);
  const [client, node] = [lab.child("feature"), feature.tasks && lab.child("feature")];
  await Promise.all([client, node].map((each) => each?.call("load", entry, size, store.location)));
  await client.call("fill");
  const measured = node ?? client;
  let before = await measured.call("readUsage");

  await node?.call("start");
  if (feature.isIdle) before = await sleep(SETTLE_MS).then(() => node.call("readUsage"));
  if (feature.fill && feature.drive) await node.call("whenAllBegan");
  let { startedAt, endedAt, figures } = feature.drive ? await client.call("drive") : {};
  if (feature.fill) {
    startedAt = await node.call("whenAllEnded");
    endedAt = await until("the last tasks to be recorded", async () => !(await hasUnfinished(store)));
  }

  const { cpuMs, memoryMb } = await measured.call("readUsage");
  if (feature.isIdle) return { idleShare: (100 * (cpuMs - before.cpuMs)) / (endedAt - startedAt), memoryMb };
  return (
    figures ?? { rate: perSecond(size, endedAt - startedAt), cpuUs: ((cpuMs - before.cpuMs) * 1000) / size, memoryMb }
  );
}

/** The least multiple of version 0.1.0's rate, on PostgreSQL and on SQLite. */
const WANTED = {
  join: [8, 4],
  "tuple-wait": [8, 4],
  "join-loop": [4, 4],
  tuples: [6, 5],
  "sleep-loop": [1, 1],
  sleep: [2, 2],
  "long-sleep": [2, 2],
  steps: [1.5, 2],
  "1000-keys": [4, 2],
  "one-key": [2, 2],
  "100-names": [3, 2],
  "enqueue-32-names": [6, 6],
  result: [3, 10],
};

export const targets = (lookUp) =>
  onBothStores((store) => {
    const rate = (work, size = "large", contestant = "watchbill") => lookUp("rate", work, store, size, contestant);
    const figure = (name, work, size = "large") => lookUp(name, work, store, size, "watchbill");
    return [
      ...Object.entries(WANTED).map(([work, wanted]) => ({
        name: `${work}, against 0.1.0`,
        value: rate(work) / rate(work, "large", BASELINE),
        atLeast: wanted[STORES.indexOf(store)],
      })),
      { name: "a task's time under 1,000 names / under one", value: rate("one-name") / rate("1000-names"), atMost: 2 },
      { name: "messages / tuple waits", value: rate("message-wait") / rate("tuple-wait"), atLeast: 1 },
      { name: "a batch / no-ops", value: rate("batch") / rate("one-name"), atLeast: 1 },
      { name: "chunks a second", value: rate("chunks"), atLeast: 20_000 },
      {
        name: "to the first chunk / to the start",
        value: figure("ms", "first-chunk") / figure("startMs", "first-chunk"),
        atMost: 2,
      },
      { name: "a tag among a million, ms", value: figure("ms", "find-tag"), atMost: 50 },
      {
        name: "an idle node's CPU with 100,000 schedules / with ten",
        value: figure("idleShare", "idle-schedules") / figure("idleShare", "idle-schedules", "small"),
        // Two runs of one case differ by this much.
        atMost: 1.2,
      },
      ...["join-loop", "sleep-loop"].map((work) => ({
        name: `${work}, a round's time in ten times the rounds`,
        value: rate(work, "small") / rate(work),
        atMost: 1.5,
      })),
    ];
  });
