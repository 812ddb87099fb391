import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { task } from "watchbill";
import { serveFleet } from "../../dist/node/serve-fleet.js";
import { answerFor } from "../../dist/node/serve-node.js";
import { startNode as startRunning } from "../../dist/node/start.js";
import { connectClient, nodeOnNewStore, untilState } from "../support/nodes.js";
import { newStore, onBothStores } from "../support/stores.js";
import { findProgram, startWorker } from "../http/helpers.js";

const RULES = "examples/prometheus-alerts.yml";
const promtool = findProgram(["promtool"], "prometheus");
const scrape = async ({ url }: { url?: string }) => (await fetch(`${url}/metrics`)).text();

function expectPromtoolToPass(args: string[], input = "") {
  const { status, stdout, stderr } = spawnSync(promtool!, args, { input, encoding: "utf8" });
  expect(status, stdout + stderr).toBe(0);
}

onBothStores((kind) => {
  test("metrics count a node's work and the store's tasks, by name and never by id or key", async () => {
    const job = task("job", { retries: 0, key: (n: number) => `tenant-${n}` }, async (n) => {
      if (n === 0) throw new Error("secret reason");
    });
    const { node } = await nodeOnNewStore(kind, { tasks: [job], http: { port: 0 }, checks: { smtp: () => true } });
    for (const n of [0, 1, 2])
      await untilState(node, (await node.enqueue(job, n, { id: `id-${n}` })).id, n ? "done" : "dead");
    await node.enqueue('odd "name"\\\n');

    await expect
      .poll(async () => (await scrape(node)).split("\n"))
      .toEqual(
        expect.arrayContaining([
          'watchbill_attempts_total{task="job",outcome="done"} 2',
          'watchbill_attempts_total{task="job",outcome="dead"} 1',
          'watchbill_attempts_total{task="job",outcome="failed"} 0',
          'watchbill_attempt_duration_seconds_count{task="job"} 3',
          'watchbill_wait_seconds_count{task="job"} 3',
          'watchbill_tasks{task="job",state="done"} 2',
          String.raw`watchbill_tasks{task="odd \"name\"\\\n",state="waiting"} 1`,
          'watchbill_node_check_ok{check="smtp"} 1',
          "watchbill_nodes 1",
          "watchbill_store_up 1",
        ]),
      );
    const text = await scrape(node);
    expect(text).not.toMatch(/id-\d|tenant|secret|^(?!#|watchbill_|$)/m);
    expect(text).toMatch(
      kind === "sqlite" ? /^watchbill_store_wal_bytes [1-9]/m : /^watchbill_store_snapshot_age_transactions \d/m,
    );
    const names = [...text.matchAll(/^# TYPE (\w+)/gm)].map(([, name]) => name);
    const alerted = readFileSync(RULES, "utf8").match(/watchbill_\w+/g)!;
    expect(alerted.filter((name) => !names.includes(name))).toEqual(["watchbill_problem"]);
    const manual = readFileSync("docs/observability.md", "utf8");
    expect(names.filter((name) => !manual.includes(`\`${name.replace("watchbill_", "")}\``))).toEqual([]);
    if (promtool) expectPromtoolToPass(["check", "metrics"], text);
  });
});

test("the lease that the last node leaves behind in a crash serves nothing", async () => {
  const store = await newStore("sqlite");
  await (await startWorker(store)).kill();
  await connectClient(store).enqueue("order");
  await store.query("update watchbill.nodes set heartbeat_at = heartbeat_at - 90000");
  await store.query("update watchbill.tasks set run_at = run_at - 90000");
  const server = await serveFleet({ store: store.location, http: { port: 0, token: false } });
  onTestFinished(() => server.stop());

  expect((await scrape(server)).match(/^watchbill_(serving_nodes|nodes|problem).*/gm)).toEqual([
    'watchbill_serving_nodes{task="order"} 0',
    "watchbill_nodes 0",
    'watchbill_problem{code="stale"} 1',
    'watchbill_problem{code="unserved"} 1',
  ]);
  expect(await (await fetch(`${server.url}/api/summary`)).json()).toMatchObject({ nodes: 0 });
});

test.skipIf(!promtool)("the alert rules are valid, fire in trouble, and keep quiet otherwise", () => {
  expectPromtoolToPass(["check", "rules", RULES]);
  expectPromtoolToPass(["test", "rules", "test/monitoring/fixtures/alerts.test.yml"]);
});

test("one server reports on several workers, and a node counts nothing until it is asked to", async () => {
  const { location: store } = await newStore("sqlite");
  const running = await startRunning({ store, logger: false, tasks: [task("job", async () => {})] });
  onTestFinished(() => running.stop({ grace: 0 }));
  expect((["started", "done"] as const).map((name) => running.parts.events.hasListeners(name))).toEqual([false, false]);

  const answer = await answerFor(running);
  const overIpc = async (question) => JSON.parse(JSON.stringify(await answer(question)));
  const ask = (question) => Promise.all([overIpc(question), Promise.resolve(undefined), overIpc(question)]);
  const server = await serveFleet({ store, http: { port: 0 }, ask });
  onTestFinished(() => server.stop());
  await running.node.result((await running.node.enqueue("job")).id);

  await expect
    .poll(async () => (await scrape(server)).match(/^watchbill_(attempts_total.*"done"|nodes).*/gm))
    .toEqual([
      'watchbill_attempts_total{task="job",outcome="done",worker="1"} 1',
      'watchbill_attempts_total{task="job",outcome="done",worker="3"} 1',
      "watchbill_nodes 1",
    ]);
  if (promtool) expectPromtoolToPass(["check", "metrics"], await scrape(server));
  const health = await (await fetch(`${server.url}/health`)).json();
  expect(health).toMatchObject({ status: "degraded", ready: true, workers: [{ ready: true }, null, { ready: true }] });
  await running.stop({ grace: 0 });
  await expect.poll(async () => (await fetch(`${server.url}/readyz`)).status).toBe(503);
});
