import type { MonitoringStore } from "../contract.js";
import { CLIENT_READ, CLIENT_REPORT, type Database, ENGINE_WRITE } from "../database.js";
import { addActivity, readActivity, sumActivity } from "./activity.js";
import { identifyTasks, readRunTimes, readStepValue, readTupleBody } from "./details.js";
import { readFleet } from "./fleet.js";
import { noteFrozen } from "./frozen-nodes.js";
import { readLimits } from "./limits.js";
import { measureSpaces } from "./spaces.js";
import { countTasks, readQueueActivity, readTaskNames } from "./statistics.js";
import { checkAccess, readClock, readServerSettings, readVitals } from "./vitals.js";
import { listWaiters } from "./waiters.js";

export function monitoringStore(database: Database): MonitoringStore {
  return {
    countTasks: (request) =>
      database.run(() => countTasks(request), request.cap === undefined ? CLIENT_REPORT : CLIENT_READ),
    readTaskNames: () => database.run(readTaskNames, CLIENT_READ),
    readQueueActivity: (names, window) => database.run(() => readQueueActivity(names, window), CLIENT_READ),
    readFleet: () => database.run(readFleet, CLIENT_READ),
    noteFrozen: (host, pid) => database.run(() => noteFrozen(host, pid), ENGINE_WRITE),
    addActivity: (batch) => database.run(() => addActivity(batch), ENGINE_WRITE),
    sumActivity: (period, limit) => database.run(() => sumActivity(period, limit), CLIENT_REPORT),
    readActivity: (names, period, stepMs) => database.run(() => readActivity(names, period, stepMs), CLIENT_REPORT),
    readLimits: () => database.run(readLimits, CLIENT_READ),
    measureSpaces: () => database.run(measureSpaces, CLIENT_READ),
    listWaiters: (space, beforeSeq, limit) => database.run(() => listWaiters(space, beforeSeq, limit), CLIENT_READ),
    readRunTimes: (seqs) => database.run(() => readRunTimes(seqs), CLIENT_READ),
    identifyTasks: (seqs) => database.run(() => identifyTasks(seqs), CLIENT_READ),
    readStepValue: (id, step) => database.run(() => readStepValue(id, step), CLIENT_READ),
    readTupleBody: (seq) => database.run(() => readTupleBody(seq), CLIENT_READ),
    readClock: () => database.run(readClock, CLIENT_READ),
    checkAccess: (pool) => database.run(checkAccess, { pool, access: "report" }),
    readVitals: () => database.run(readVitals, CLIENT_REPORT),
    readServerSettings: () => database.run(readServerSettings, CLIENT_REPORT),
  };
}
