// One process of the cache. Each key has one owner, which reads it from the database and keeps it until a write
// invalidates it. The other members ask the owner. The "database" is a folder with a file for each key.
import { appendFile, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { joinCluster } from "watchbill/cluster";

const { NAME: name, SECRET: secret, SEED: seed, DATABASE: database } = process.env;
const cluster = await joinCluster({ name, secret, bind: "127.0.0.1:0", seeds: seed ? [seed] : [], size: 5 });

async function readDatabase(key) {
  await appendFile(join(database, "reads.log"), `${key}\n`);
  return readFile(join(database, key), "utf8");
}

// The cache holds promises, so that requests share a read, and a read that an invalidation overtakes is not kept.
const cache = new Map();

cluster.handle("get", (key) => {
  if (!cache.has(key)) {
    const value = readDatabase(key);
    cache.set(key, value);
    value.catch(() => cache.delete(key));
  }
  return cache.get(key);
});

// A broadcast reaches whoever has the key, even while members disagree on its owner.
cluster.subscribe("invalidate", (key) => cache.delete(key), { onGap: () => cache.clear() });

cluster.on("owners", () => {
  for (const key of cache.keys()) if (cluster.owners(key)[0]?.name !== name) cache.delete(key);
});

async function get(key) {
  for (const owner of cluster.owners(key, 2)) {
    try {
      return await cluster.ask(owner, "get", key, { timeout: "2s" });
    } catch (error) {
      // A read is safe to repeat, so it does not matter whether a request that timed out has run.
      if (error.code !== "REFUSED" && error.code !== "TIMEOUT") throw error;
    }
  }
  return readDatabase(key);
}

async function put(key, value) {
  await writeFile(join(database, key), value);
  cluster.broadcast("invalidate", key);
}

// Work that the cluster needs only once goes here. A real leader would send its term with each write.
cluster.whileLeader(({ term }) => process.send({ leader: name, term }));

// The rest lets ../cache.mjs drive this process.
const commands = {
  get,
  put,
  ownersOf: (keys) => keys.map((key) => cluster.owners(key)[0].name),
  countOwners: () => cluster.owners("any key", 10).length,
};
const obey = async ({ command, args }) => process.send({ result: await commands[command](...args) });
process.on("message", (message) => void obey(message));
process.on("disconnect", () => void cluster.leave());
process.send({ result: cluster.address });
