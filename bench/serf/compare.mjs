// How soon do Watchbill and Serf report a killed or frozen member dead? Five processes on loopback, default settings.
// It needs Linux, `serf` on the PATH and a build: node bench/serf/compare.mjs [runs]
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:net";
import { loadavg } from "node:os";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";

const MEMBERS = 5;
const SETTLE_MS = 3000;
const LIMIT_MS = 60_000;
const IDLE_MS = 60_000;
const MS_PER_TICK = 10;
const runs = Number(process.argv[2] ?? 9);

const SYSTEMS = {
  watchbill: {
    command: (name, bind, seed) => [
      process.execPath,
      fileURLToPath(new URL("member.mjs", import.meta.url)),
      name,
      bind,
      ...(seed ? [seed] : []),
    ],
    joined: /^alive (\w+)/,
    died: /^dead (\w+)/,
  },
  serf: {
    command: async (name, bind, seed) => [
      "serf",
      "agent",
      `-node=${name}`,
      `-bind=${bind}`,
      `-rpc-addr=${await freeAddress()}`,
      ...(seed ? [`-join=${seed}`] : []),
    ],
    joined: /EventMemberJoin: (\w+)/,
    died: /EventMemberFailed: (\w+)/,
  },
};

async function freeAddress() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return `127.0.0.1:${port}`;
}

async function until(isDone, what) {
  const deadline = performance.now() + LIMIT_MS;
  while (!isDone()) {
    if (performance.now() > deadline) throw new Error(`Gave up waiting for ${what}.`);
    await sleep(10);
  }
}

async function withFleet(system, use) {
  const fleet = [];
  try {
    while (fleet.length < MEMBERS) {
      const [name, bind] = [`m${fleet.length}`, await freeAddress()];
      const [program, ...args] = await system.command(name, bind, fleet[0]?.bind);
      const child = spawn(program, args, { stdio: ["ignore", "pipe", "inherit"] });
      const member = { name, bind, child, knows: new Set(), diedAt: new Map() };
      fleet.push(member);
      createInterface(child.stdout).on("line", (line) => {
        const [joined, died] = [system.joined.exec(line), system.died.exec(line)];
        if (joined) member.knows.add(joined[1]);
        if (died) member.diedAt.set(died[1], performance.now());
      });
      await until(() => fleet.every(({ knows }) => knows.size === fleet.length), `${name} to join`);
    }
    // The random part keeps the signal out of step with the members' timers.
    await sleep(SETTLE_MS + 1000 * Math.random());
    return await use(fleet);
  } finally {
    for (const { child } of fleet) child.kill("SIGKILL");
  }
}

/** From the signal until the first survivor, and until the last, has printed the death. */
async function detection(fleet, signal) {
  const victim = fleet[Math.floor(Math.random() * MEMBERS)];
  const survivors = fleet.filter((member) => member !== victim);
  const signalledAt = performance.now();
  victim.child.kill(signal);
  await until(() => survivors.every(({ diedAt }) => diedAt.has(victim.name)), `the death of ${victim.name}`);
  const delays = survivors.map(({ diedAt }) => diedAt.get(victim.name) - signalledAt);
  return { first: Math.min(...delays), last: Math.max(...delays) };
}

async function idlePercent(fleet) {
  const cpuMs = ({ child }) => {
    const [user, system] = readFileSync(`/proc/${child.pid}/stat`, "utf8").split(") ")[1].split(" ").slice(11);
    return (Number(user) + Number(system)) * MS_PER_TICK;
  };
  const total = () => fleet.reduce((sum, member) => sum + cpuMs(member), 0);
  await sleep(IDLE_MS / 2);
  const before = total();
  await sleep(IDLE_MS);
  return (100 * (total() - before)) / MEMBERS / IDLE_MS;
}

const median = (values) => Math.round(values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)]);

console.log(
  `Serf ${execFileSync("serf", ["version"], { encoding: "utf8" }).split("\n")[0]}, Node ${process.version}, ${runs} runs`,
);
const rows = {};
for (const signal of ["SIGKILL", "SIGSTOP"]) {
  const results = { watchbill: [], serf: [] };
  for (let run = 0; run < runs; run++) {
    for (const [name, system] of Object.entries(SYSTEMS)) {
      results[name].push(await withFleet(system, (fleet) => detection(fleet, signal)));
    }
  }
  for (const [name, delays] of Object.entries(results)) {
    const lasts = delays.map(({ last }) => last);
    rows[`${signal}, ${name}`] = {
      "first survivor, median ms": median(delays.map(({ first }) => first)),
      "all survivors, median ms": median(lasts),
      fastest: Math.round(Math.min(...lasts)),
      slowest: Math.round(Math.max(...lasts)),
    };
  }
}
console.table(rows);
for (const [name, system] of Object.entries(SYSTEMS)) {
  console.log(`An idle ${name} member uses ${(await withFleet(system, idlePercent)).toFixed(2)}% of a core.`);
}
console.log(`Load average: ${loadavg().join(" ")}`);
