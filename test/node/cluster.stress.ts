import { execFile } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { type StartOptions, start } from "watchbill";

async function startNodes(...options: Exclude<StartOptions["gossip"], boolean | undefined>[]) {
  const folder = mkdtempSync(join(tmpdir(), "watchbill-cluster-"));
  const store = join(folder, "store.db");
  const nodes: Awaited<ReturnType<typeof start>>[] = [];
  onTestFinished(async () => {
    await Promise.all(nodes.map((node) => node.stop()));
    rmSync(folder, { recursive: true });
  });
  for (const gossip of options)
    nodes.push(await start({ store, logger: false, gossip: { bind: "127.0.0.1:0", ...gossip } }));
  return { store, nodes };
}

test("nodes own keys and answer requests, and a leader that stops cleans up before its successor begins", async () => {
  const { nodes } = await startNodes(
    { size: 3, rank: 1, state: { role: "first" } },
    { size: 3, rank: 0.5 },
    { size: 3, rank: 0 },
  );
  const [first, second] = nodes;
  const events: unknown[] = [];
  for (const { cluster } of nodes) {
    cluster.handle("who", () => cluster.name);
    cluster.whileLeader(async ({ signal, term }) => {
      events.push(term);
      await new Promise((resolve) => signal.addEventListener("abort", resolve));
      await sleep(200);
      events.push("cleaned up");
    });
  }
  await expect.poll(() => nodes.map(({ cluster }) => cluster.leader()?.state.role)).toEqual(Array(3).fill("first"));
  const owners = second.cluster.owners("key", 3);
  expect(await Promise.all(owners.map((owner) => second.cluster.ask(owner, "who")))).toEqual(
    first.cluster.owners("key", 3).map(({ name }) => name),
  );

  await first.stop();
  await expect.poll(() => events.length).toBe(3);
  expect(events[1]).toBe("cleaned up");
  expect(events[2]).toBeGreaterThan(Number(events[0]));
});

test("nodes that disagree on `size` show in health and in doctor", async () => {
  const { store, nodes } = await startNodes({ size: 3 }, { size: 5 });
  await expect
    .poll(async () => JSON.stringify((await nodes[0].health()).problems))
    .toMatch(/size: 3.*size: 5.*same option/);
  const output = await new Promise((resolve) =>
    execFile(process.execPath, ["dist/cli/main.js", "doctor", "--store", store], (_error, stdout) => resolve(stdout)),
  );
  expect(output).toMatch(/Gossip's\s+member/);
});
