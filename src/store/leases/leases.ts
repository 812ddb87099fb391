import {
  type Declaration,
  type Heartbeat,
  type Lease,
  type LeaseReading,
  type NewLease,
  RECENT_BEAT_MS,
} from "../contract.js";
import { addNewNames, mergeDeclarations } from "./declarations.js";
import { type FileId, instanceOf } from "./identity.js";
import { hasAny, isIn, NOW } from "../sql/fragments.js";
import { atomically } from "../sql/operation.js";
import { byDialect, type Operation, q, type Query } from "../sql/query.js";

/** The `application_name` of a process's connections. */
export const connectionName = (tag: string): string => `watchbill ${tag}`;

export function* join(file: FileId, lease: NewLease, declarations: readonly Declaration[]): Operation<void> {
  const { id, tag, host, pid, machine, born, address, pooled } = lease;
  // A repeat that arrives late must not bring an evicted lease back. In any one snapshot, such a lease is in one of these tables.
  const isNew = q`not ${hasAny(q`from watchbill.nodes where id = ${id}`)} and not ${hasAny(q`from watchbill.evictions where node = ${id}`)}`;
  yield* atomically([
    q`insert into watchbill.nodes (id, heartbeat_at, joined_at, tag, host, pid, machine, born, address, pooled, serves,
        declarations, instance, max_connections)
      select ${id}, ${NOW}, ${NOW}, ${connectionName(tag)}, ${host}, ${pid}, ${machine}, ${born}, ${address}, ${pooled},
        ${JSON.stringify(lease.serves)}, ${JSON.stringify(declarations)}, ${instanceOf(file)}, ${lease.maxConnections}
      where ${isNew} on conflict do nothing`,
    ...addNewNames(declarations),
  ]);
  yield* mergeDeclarations(declarations.map(({ name }) => name));
}

/** A condition that also locks the lease against deletion, so whatever is taken under it is found and freed by an eviction. */
export function holdsLease(owner: string | Query): Query {
  return q`exists (select 1 from watchbill.nodes where id = ${owner} and evicted is null for key share)`;
}

/** False once the node has been evicted. */
export function* heartbeat(file: FileId, id: string, report: Heartbeat = {}): Operation<boolean> {
  const { address, problems = [], nextInMs, hasDirectStore } = report;
  const backend = byDialect({ sqlite: q`null`, postgres: hasDirectStore ? q`pg_backend_pid()` : q`null` });
  const [raised] = yield* atomically([
    q`update watchbill.nodes set heartbeat = heartbeat + 1, heartbeat_at = ${NOW}, instance = ${instanceOf(file)},
        heartbeat_ms = coalesce(${nextInMs}, heartbeat_ms), direct_backend = ${backend},
        address = coalesce(${address}, address), problems = ${problems.length > 0 ? JSON.stringify(problems) : null}
      where id = ${id} and evicted is null returning id`,
  ]);
  return raised.length > 0;
}

interface LeaseRow extends Omit<Lease, "connected" | "beatsHere" | "isHealthy">, Omit<LeaseReading, "leases"> {
  readonly connected: number | null;
  readonly beatsHere: number;
  readonly isHealthy: number;
}

/**
 * Whether PostgreSQL has a connection from the lease's node. A pooler's own connections outlive the node that last used
 * them, and keep its name. So of a node with `directStore`, only those for heartbeats and LISTEN count.
 */
const IS_CONNECTED = q`
  case
    when pooled = 1 then null
    when direct_backend is null then tag ${isIn(q`select application_name from pg_stat_get_activity(null)`)}
    else direct_backend ${isIn(q`select pid from pg_stat_get_activity(null)`)}
      or tag ${isIn(q`select application_name from pg_stat_get_activity(null) where query like 'listen %'`)}
  end`;

export function* readLeases(file: FileId): Operation<LeaseReading> {
  const presence = byDialect({
    sqlite: q`null as connected, null as observer_session`,
    postgres: q`
      ${IS_CONNECTED} as connected, pg_backend_pid() || ' ' || pg_postmaster_start_time() as observer_session`,
  });
  const [rows] = yield* atomically([
    q<LeaseRow>`
      select id, heartbeat as beat, heartbeat_ms, evicted, pid, machine, born, address,
        coalesce(instance = ${instanceOf(file)}, false) as beats_here,
        heartbeat > 0 and problems is null and heartbeat_at > ${NOW} - ${RECENT_BEAT_MS} as is_healthy,
        ${instanceOf(file)} as instance, ${presence}
      from watchbill.nodes`,
  ]);
  return {
    leases: rows.map(({ observerSession: _, instance: _instance, connected, beatsHere, isHealthy, ...lease }) => ({
      ...lease,
      beatsHere: beatsHere === 1,
      isHealthy: isHealthy === 1,
      connected: connected === null ? null : connected === 1,
    })),
    observerSession: rows[0]?.observerSession ?? null,
    instance: rows[0]?.instance ?? null,
  };
}
