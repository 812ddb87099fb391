import type { Ddl } from "./ddl.js";

export function leases(ddl: Ddl): string[] {
  return [
    // A node of format 1 that is still running can then no longer renew its lease, and its tasks are taken over.
    "alter table watchbill.nodes rename column beat to heartbeat",
    "alter table watchbill.nodes rename column beat_at to heartbeat_at",
    // How soon after its last heartbeat the node meant to send the next.
    "alter table watchbill.nodes add column heartbeat_ms integer not null default 1000",
    // The PostgreSQL backend that took the last heartbeat, for a node with `directStore`. See leases/leases.ts.
    "alter table watchbill.nodes add column direct_backend integer",
    // The database instance on which the lease last had a heartbeat. See leases/identity.ts.
    "alter table watchbill.nodes add column instance text",
    // What keeps failing on the node, as JSON, for its peers and for `watchbill doctor`. Null if nothing does.
    "alter table watchbill.nodes add column problems text",
    // The node's `store.maxConnections`. Null stands for the default.
    "alter table watchbill.nodes add column max_connections integer",
    // The settings that the node's code gives each task name, as JSON. See leases/declarations.ts.
    "alter table watchbill.nodes add column declarations text",
    // The task that blocked the node's event loop past its timeout, if that is why the node gave its lease up.
    "alter table watchbill.nodes add column blocked_by bigint",
    // Set on a takeover that was counted as a crash, until its node turns out to be alive.
    "alter table watchbill.events add column is_crash smallint",
    ddl.index("events_crashes", "events (node) where is_crash = 1"),
  ];
}
