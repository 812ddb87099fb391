import { statSync } from "node:fs";
import { isAbsolute } from "node:path";
import type { LeaseStore } from "../contract.js";
import { type Database, ENGINE_READ, ENGINE_WRITE, type RunOptions } from "../database.js";
import type { Runner } from "../commit/runner.js";
import { uncountCrashes } from "./crashes.js";
import { mergeDeclarations } from "./declarations.js";
import { endTransactions, freeEvicted, markEvicted } from "./evictions.js";
import { type FileId, readGossipKey, shareGossipKey } from "./identity.js";
import { heartbeat, join, readLeases } from "./leases.js";
import { acquireSingleton, fenceTerm, releaseSingleton } from "./singletons.js";

const HEARTBEAT: RunOptions = { pool: "heartbeat", access: "write" };

export function leaseStore(database: Database, runner: Runner): LeaseStore {
  // Read once, when the file is first used: the file that is open stays the same, whatever takes its path later.
  let fileId: FileId | undefined;
  const file = (): FileId => (fileId ??= identifyFile(database));
  return {
    shareGossipKey: (proposal) => database.run(() => shareGossipKey(file(), proposal), ENGINE_WRITE),
    readGossipKey: () => database.run(() => readGossipKey(file()), ENGINE_READ),
    join: (lease, declarations) => database.run(() => join(file(), lease, declarations), ENGINE_WRITE),
    heartbeat: (id, report) => database.run(() => heartbeat(file(), id, report), HEARTBEAT),
    readLeases: () => database.run(() => readLeases(file()), ENGINE_READ),
    markEvicted: (eviction) => database.run(() => markEvicted(eviction), ENGINE_WRITE),
    endTransactions: (id) => database.run(() => endTransactions(id), ENGINE_READ),
    freeEvicted: (id) => runner.write(() => freeEvicted(id), ENGINE_WRITE),
    uncountCrashes: (id) => database.run(() => uncountCrashes(id), ENGINE_WRITE),
    mergeDeclarations: () => database.run(() => mergeDeclarations(), ENGINE_WRITE),
    acquireSingleton: (name, owner) => database.run(() => acquireSingleton(name, owner), ENGINE_WRITE),
    releaseSingleton: (name, owner) => runner.write(() => releaseSingleton(name, owner), ENGINE_WRITE),
    singletonTransaction: (run, term) =>
      database.transaction({
        ...run,
        *fenceAndRecord(value) {
          yield* fenceTerm(term);
          return value;
        },
      }),
  };
}

function identifyFile({ dialect, location }: Database): FileId {
  if (dialect !== "sqlite" || !isAbsolute(location)) return "";
  const { dev, ino } = statSync(location, { bigint: true });
  return `${dev}:${ino}`;
}
