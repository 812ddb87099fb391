import { fork } from "node:child_process";
import { randomBytes } from "node:crypto";
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { connect } from "node:net";
import { fileURLToPath } from "node:url";
import { expect, onTestFinished, test } from "vitest";
import { type JoinOptions, joinCluster, type WatchbillError } from "watchbill/cluster";
import { parseAddress } from "../../../src/cluster/address.js";
import { realClock } from "../../../src/base/clock.js";
import { silentLogger } from "../../../src/base/logger.js";
import { realRandom } from "../../../src/base/random.js";
import type { ClusterHost } from "../../../src/cluster/member/types.js";
import type { Cluster } from "../../../src/cluster/types.js";
import { hostCluster } from "../../../src/cluster/member/host.js";
import { socketNetwork } from "../../../src/cluster/transport/sockets.js";

const secret = "a secret for these tests";
const base = { secret, bind: "127.0.0.1:0" };

async function join(name: string, options: Partial<JoinOptions> = {}) {
  const cluster = await joinCluster({ name, ...base, logger: silentLogger, ...options });
  onTestFinished(() => cluster.leave());
  return cluster;
}

async function host(name: string): Promise<ClusterHost> {
  const parts = { clock: realClock, random: realRandom, network: socketNetwork, logger: silentLogger };
  const cluster = await hostCluster({ name, ...base }, parts);
  onTestFinished(() => cluster.leave());
  return cluster;
}

async function spawnMember(options: JoinOptions) {
  const child = fork(fileURLToPath(new URL("member.mjs", import.meta.url)), [JSON.stringify(options)]);
  onTestFinished(() => void child.kill("SIGKILL"));
  await once(child, "message");
  return child;
}

const statuses = (cluster: Pick<Cluster, "members">): Record<string, string> =>
  Object.fromEntries(cluster.members().map(({ name, status }) => [name, status]));

test.each([
  ["IPv4", "127.0.0.1:0"],
  ["IPv6", "[::1]:0"],
])("three members share state, broadcasts and a leader over %s", async (_family, bind) => {
  const a = await join("a", { bind, size: 3 });
  const [b, c] = await Promise.all(["b", "c"].map((name) => join(name, { bind, size: 3, seeds: [a.address] })));
  await expect.poll(() => statuses(c)).toEqual({ a: "alive", b: "alive", c: "alive" });

  const heard: unknown[] = [];
  c.subscribe("news", (value, { from }) => heard.push([from, value]));
  const large = { at: new Date(0), bytes: Buffer.alloc(40_000, 7) };
  b.broadcast("news", large);
  b.set("load", 0.5);
  await expect.poll(() => heard).toEqual([["b", large]]);
  await expect.poll(() => c.members().find(({ name }) => name === "b")?.state).toEqual({ load: 0.5 });
  await expect.poll(() => [a, b, c].every((member) => member.hasQuorum())).toBe(true);
  c.handle("echo", (value) => value);
  expect(await b.ask("c", "echo", large)).toEqual(large);

  await b.leave();
  await expect.poll(() => statuses(a).b).toBe("left");
  expect(a.stats().dropped).toMatchObject({ malformed: 0, foreign: 0, oversized: 0, replayed: 0 });
});

test("a seed may be a host name", async () => {
  const a = await join("a");
  const b = await join("b", { bind: undefined, seeds: [a.address.replace("127.0.0.1", "localhost")] });
  expect(b.address).toMatch(/^127\.0\.0\.1:/);
  await expect.poll(() => statuses(a)).toEqual({ a: "alive", b: "alive" });
});

test("a killed process is reported as refusing connections, and a frozen one as silent until it runs again", async () => {
  const watcher = await host("watcher");
  const [killed, frozen] = await Promise.all(
    ["killed", "frozen"].map((name) => spawnMember({ name, ...base, seeds: [watcher.address] })),
  );
  await expect.poll(() => watcher.stats()).toMatchObject({ links: 2, members: { alive: 3 } });
  killed.kill("SIGKILL");
  frozen.kill("SIGSTOP");
  await expect.poll(() => watcher.evidence("killed").refused).toBe(true);
  await expect.poll(() => statuses(watcher).killed).toBe("dead");
  await expect.poll(() => watcher.evidence("frozen")).toEqual({ refused: false, silentSince: expect.any(Number) });
  frozen.kill("SIGCONT");
  await expect
    .poll(() => [watcher.evidence("frozen"), statuses(watcher).frozen])
    .toEqual([{ refused: false }, "alive"]);
});

test("requests that do not fit on the link to a frozen member are refused, and all the others reach it", async () => {
  const a = await join("a");
  const frozen = await spawnMember({ name: "frozen", ...base, seeds: [a.address] });
  const value = "x".repeat(60_000);
  const ask = () => a.ask("frozen", "length", value, { timeout: "10s" }).catch((error: WatchbillError) => error.code);
  await expect.poll(ask).toBe(value.length);
  frozen.kill("SIGSTOP");
  const outcomes = Array.from({ length: 400 }, ask);
  frozen.kill("SIGCONT");
  expect(new Set(await Promise.all(outcomes))).toEqual(new Set([value.length, "REFUSED"]));
  expect(a.stats().dropped.overflow).toBe(0);
  expect(await ask()).toBe(value.length);
});

test("a process exits by itself after leaving, even if a peer is frozen", async () => {
  const a = await join("a");
  const [leaver, frozen] = await Promise.all(
    ["leaver", "frozen"].map((name) => spawnMember({ name, ...base, size: 3, seeds: [a.address] })),
  );
  await expect.poll(() => a.stats().members.alive).toBe(3);
  frozen.kill("SIGSTOP");
  leaver.disconnect();
  expect(await once(leaver, "exit")).toEqual([0, null]);
  await expect.poll(() => statuses(a).leaver).toBe("left");
});

test("members that are midway through a change of secret understand each other, and outsiders do not", async () => {
  const next = "the secret that comes next";
  const a = await join("a", { secret: [secret, next] });
  await join("b", { secret: [next, secret], seeds: [a.address] });
  const outsider = await join("outsider", { secret: "a secret of another fleet", seeds: [a.address] });
  await expect.poll(() => outsider.stats().dropped.foreign).toBeGreaterThan(0);
  await expect.poll(() => statuses(a)).toEqual({ a: "alive", b: "alive" });
  expect(statuses(outsider)).toEqual({ outsider: "alive" });
});

test("stray traffic is dropped and counted", async () => {
  const a = await join("a");
  const { host: ip = "", port = 0 } = parseAddress(a.address) ?? {};
  const udp = createSocket("udp4");
  onTestFinished(() => void udp.close());
  for (const bytes of [Buffer.from("hi"), randomBytes(100), randomBytes(1300)]) udp.send(bytes, port, ip);
  const browser = connect(port, ip).on("error", () => {});
  browser.resume().write("GET / HTTP/1.1\r\nHost: localhost\r\n\r\n");
  await expect.poll(() => browser.closed).toBe(true);
  await expect.poll(() => a.stats().dropped).toMatchObject({ malformed: 1, foreign: 2, oversized: 1 });
  const b = await join("b", { seeds: [a.address] });
  await expect.poll(() => statuses(b).a).toBe("alive");
});

test("`logger: false` logs nothing, and a logger that throws does not keep the port", async () => {
  const quiet = await join("quiet", { logger: false });
  await quiet.leave();
  const logger = { ...silentLogger, info: () => expect.unreachable("the logger's bug") };
  await expect(join("a", { bind: quiet.address, logger })).rejects.toThrow("the logger's bug");
  expect((await join("b", { bind: quiet.address })).address).toBe(quiet.address);
});

test("a port that is taken is named in the error", async () => {
  const a = await join("a");
  await expect(join("b", { bind: a.address })).rejects.toMatchObject({
    code: "ADDRESS_UNAVAILABLE",
    message: expect.stringContaining(a.address),
  });
});

test.each([
  [{ secret: "too short" }, /`secret` cannot be '<hidden>'/],
  [{ secret: undefined }, /openssl rand/],
  [{ name: "" }, /`name`/],
  [{ bind: "7946" }, /`bind`/],
  [{ seeds: ["127.0.0.1"] }, /host and port/],
  [{ seeds: "127.0.0.1:1" }, /a list/],
  [{ advertise: "0.0.0.0:1" }, /`advertise`/],
  [{ size: "3" }, /"open"/],
  [{ size: 0 }, /`size`/],
  [{ rank: 2 }, /`rank`/],
  [{ voter: "no" }, /`voter`/],
  [{ state: [] }, /`state`/],
  [{ state: { "watchbill:node": 1 } }, /Watchbill's own/],
  [{ seed: [] }, /no option "seed"/],
])("%j is refused", async (options, message) => {
  await expect(join("a", options as never)).rejects.toMatchObject({
    code: "INVALID_OPTION",
    message: expect.stringMatching(message),
  });
});

test("users cannot write reserved topics and keys", async () => {
  const a = await join("a");
  expect(() => a.set("watchbill:load", 1)).toThrow(/Watchbill's own/);
  expect(() => a.broadcast("watchbill:work", 1)).toThrow(/Watchbill's own/);
  const b = await host("b");
  b.set("watchbill:load", 1);
  expect(b.members()[0]?.state).toEqual({ "watchbill:load": 1 });
});
