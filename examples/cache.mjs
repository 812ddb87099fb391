// A cache of five processes, on `watchbill/cluster` alone: cache/member.mjs is the service, and this file puts it
// through reads, a write, a crash and its leader's exit.
import assert from "node:assert/strict";
import { fork } from "node:child_process";
import { randomBytes } from "node:crypto";
import { EventEmitter, once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

const database = mkdtempSync(join(tmpdir(), "watchbill-cache-"));
const keys = Array.from({ length: 100 }, (_, number) => `user-${number}`);
for (const key of keys) writeFileSync(join(database, key), "old");

const env = { ...process.env, SECRET: randomBytes(32).toString("base64"), DATABASE: database };
const members = new Map();
const replies = new EventEmitter();
const leaders = [];

async function call(name, command, ...args) {
  members.get(name).send({ command, args });
  const [result] = await once(replies, name);
  return result;
}

async function until(isDone) {
  while (!(await isDone())) await sleep(10);
}

async function untilAgreed() {
  for (const name of members.keys()) await until(async () => (await call(name, "countOwners")) === members.size);
}

/** Has every member read every key. Returns how many of the reads reached the database. */
async function readEverything() {
  const log = join(database, "reads.log");
  writeFileSync(log, "");
  for (const name of members.keys()) for (const key of keys) await call(name, "get", key);
  return readFileSync(log, "utf8").split("\n").length - 1;
}

for (const name of ["a", "b", "c", "d", "e"]) {
  const member = fork(new URL("cache/member.mjs", import.meta.url), { env: { ...env, NAME: name } });
  member.on("message", (message) => (message.leader ? leaders.push(message) : replies.emit(name, message.result)));
  members.set(name, member);
  const [address] = await once(replies, name);
  env.SEED ??= address;
}
await untilAgreed();

const owners = await call("a", "ownersOf", keys);
const keysOf = (name) => keys.filter((_, index) => owners[index] === name);
console.log(`Of 100 keys, ${[...members.keys()].map((name) => `${name} owns ${keysOf(name).length}`).join(", ")}.`);
const reads = await readEverything();
console.log(`Each member read every key. Of those 500 reads, ${reads} reached the database.`);
assert.ok(reads < 2 * keys.length);

await call("a", "put", "user-7", "new");
for (const name of members.keys()) await until(async () => (await call(name, "get", "user-7")) === "new");
console.log("One member wrote user-7, and all five now read its new value.");

await until(() => leaders.length > 0);
const victim = [...members.keys()].find((name) => name !== leaders.at(-1).leader);
members.get(victim).kill("SIGKILL");
members.delete(victim);
await untilAgreed();
const newOwners = await call(leaders.at(-1).leader, "ownersOf", keys);
const moved = keys.filter((_, index) => newOwners[index] !== owners[index]);
assert.deepEqual(moved, keysOf(victim));
console.log(`${victim} was killed, and only its ${moved.length} keys moved.`);
console.log(`Of the next 400 reads, ${await readEverything()} reached the database.`);

// A member casts no vote in its first 4 s, and the next leader needs all three that will remain.
await sleep(4000);
const before = leaders.at(-1);
const leftAt = performance.now();
members.get(before.leader).disconnect();
members.delete(before.leader);
await until(() => leaders.at(-1) !== before);
const after = leaders.at(-1);
console.log(`${before.leader} led in term ${before.term}, and left.`);
console.log(`${after.leader} led ${Math.round(performance.now() - leftAt)} ms later, in term ${after.term}.`);
assert.ok(after.term > before.term);

for (const member of members.values()) member.disconnect();
rmSync(database, { recursive: true });
