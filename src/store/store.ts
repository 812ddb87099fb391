import type { Clock } from "../base/clock.js";
import { adminStore } from "./admin/admin-store.js";
import type {
  AdminStore,
  LeaseStore,
  MessageStore,
  MonitoringStore,
  QueueStore,
  ScheduleStore,
  SpaceStore,
  StreamStore,
} from "./contract.js";
import type { Database } from "./database.js";
import { type Hint, Hints } from "./hints.js";
import { leaseStore } from "./leases/lease-store.js";
import { messageStore } from "./messages/message-store.js";
import { monitoringStore } from "./monitoring/monitoring-store.js";
import { queueStore } from "./queue/queue-store.js";
import { Runner } from "./commit/runner.js";
import { scheduleStore } from "./schedules/schedule-store.js";
import { spaceStore } from "./space/space-store.js";
import { streamStore } from "./streams/stream-store.js";

/** The store's connection and lifecycle, as opposed to its operations. */
export interface StoreConnection
  extends Pick<Database, "dialect" | "hasRoundTrips" | "location" | "ready" | "route" | "refuseBypass" | "close"> {
  /** The hints of this process's writes, and after `listen()` those of other processes too. */
  readonly hints: Hints;
  listen(): void;
  /** Listens at least until `signal` aborts. */
  listenUntil(signal: AbortSignal): void;
}

export type Store = StoreConnection &
  QueueStore &
  LeaseStore &
  AdminStore &
  MessageStore &
  MonitoringStore &
  ScheduleStore &
  SpaceStore &
  StreamStore;

export function createStore(database: Database, clock: Clock): Store {
  const hints = new Hints();
  const runner = new Runner(database, hints, clock);
  // A task's end is too frequent to send through the database. Callers of `result` learn of it by polling or by gossip.
  hints.on((hint, isOwn) => isOwn && hint.kind !== "done" && database.notify(hint));
  const receive = (hint: Hint): void => hints.receive(hint);
  let isListening = false;
  const listen = (): void => {
    if (!isListening) database.listen(receive);
    isListening = true;
  };
  return {
    dialect: database.dialect,
    hasRoundTrips: database.hasRoundTrips,
    location: database.location,
    hints,
    ready: () => database.ready(),
    route: () => database.route(),
    listen,
    listenUntil: (signal) => (database.listenUntil && !isListening ? database.listenUntil(receive, signal) : listen()),
    refuseBypass: () => database.refuseBypass(),
    close: () => database.close(),
    ...queueStore({ database, runner, hints, clock }),
    ...leaseStore(database, runner),
    ...adminStore(database, runner),
    ...messageStore(runner),
    ...monitoringStore(database),
    ...scheduleStore(database, runner),
    ...spaceStore(database, runner),
    ...streamStore(database, runner),
  };
}
