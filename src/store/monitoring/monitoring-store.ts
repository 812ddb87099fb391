import type { MonitoringStore } from "../contract.js";
import { CLIENT_READ, CLIENT_REPORT, type Database } from "../database.js";
import { readFleet } from "./fleet.js";
import { countTasks, readQueueActivity, readTaskNames } from "./statistics.js";
import { checkAccess, readClock, readServerSettings, readVitals } from "./vitals.js";

export function monitoringStore(database: Database): MonitoringStore {
  return {
    countTasks: (request) =>
      database.run(() => countTasks(request), request.cap === undefined ? CLIENT_REPORT : CLIENT_READ),
    readTaskNames: () => database.run(readTaskNames, CLIENT_READ),
    readQueueActivity: (names, window) => database.run(() => readQueueActivity(names, window), CLIENT_READ),
    readFleet: () => database.run(readFleet, CLIENT_READ),
    readClock: () => database.run(readClock, CLIENT_READ),
    checkAccess: (pool) => database.run(checkAccess, { pool, access: "report" }),
    readVitals: () => database.run(readVitals, CLIENT_REPORT),
    readServerSettings: () => database.run(readServerSettings, CLIENT_REPORT),
  };
}
