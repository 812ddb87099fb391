import type { Declaration, Lease, LeaseReading, NewLease } from "../contract.js";
import { andCommit, byDialect, isIn, NOW, type Operation, q, table } from "../query.js";

/** What PostgreSQL calls a process's connections. */
export const connectionName = (tag: string): string => `watchbill ${tag}`;

/** Gives the fleet's gossip secret, which the first node to ask supplies. */
export function* shareSecret(proposal: string): Operation<string> {
  yield* q`insert into watchbill.settings (name, value) values ('secret', ${proposal}) on conflict do nothing`;
  return (yield* readSecret()) as string;
}

export function* readSecret(): Operation<string | undefined> {
  return (yield* q<{ value: string }>`select value from watchbill.settings where name = 'secret'`)[0]?.value;
}

export function* join(lease: NewLease, declarations: readonly Declaration[]): Operation<void> {
  const { id, tag, host, pid, machine, born, address, pooled } = lease;
  // Sorted, so that nodes which start together lock the rows in the same order.
  const kinds = table(
    declarations.toSorted((a, b) => (a.name < b.name ? -1 : 1)),
    { name: "text", version: "int", maxWaiting: "int", keepDoneMs: "int", keepDeadMs: "int", hasOnDead: "int" },
  );
  const unscheduled = declarations.filter(({ hasCron }) => !hasCron).map(({ name }) => name);
  yield* andCommit([
    q`insert into watchbill.nodes (id, beat_at, joined_at, tag, host, pid, machine, born, address, pooled, serves)
      values (${id}, ${NOW}, ${NOW}, ${connectionName(tag)}, ${host}, ${pid}, ${machine}, ${born}, ${address}, ${pooled},
        ${JSON.stringify(lease.serves)})
      on conflict do nothing`,
    q`insert into watchbill.kinds (name, version, max_waiting, keep_done_ms, keep_dead_ms, has_on_dead)
      select * from ${kinds} r where true
      on conflict (name) do update set version = excluded.version, max_waiting = excluded.max_waiting,
        keep_done_ms = excluded.keep_done_ms, keep_dead_ms = excluded.keep_dead_ms, has_on_dead = excluded.has_on_dead`,
    q`delete from watchbill.schedules where name ${isIn(unscheduled)}`,
  ]);
}

/** False once the node has been evicted. */
export function* beat(id: string): Operation<boolean> {
  const [raised] = yield* andCommit([
    q`update watchbill.nodes set beat = beat + 1, beat_at = ${NOW} where id = ${id} and evicted is null returning beat`,
  ]);
  return raised.length > 0;
}

export function* readLeases(): Operation<LeaseReading> {
  const presence = byDialect({
    sqlite: q`null as connected, null as witness`,
    postgres: q`
      case when pooled = 0 then tag ${isIn(q`select application_name from pg_stat_get_activity(null)`)} end as connected,
      pg_backend_pid() || ' ' || pg_postmaster_start_time() as witness`,
  });
  const [rows] = yield* andCommit([
    q<Omit<Lease, "connected"> & { connected: number | null; witness: string | null }>`
      select id, beat, evicted, pid, machine, born, address, ${presence} from watchbill.nodes`,
  ]);
  return {
    leases: rows.map(({ witness: _, connected, ...lease }) => ({
      ...lease,
      connected: connected === null ? null : connected === 1,
    })),
    witness: rows[0]?.witness ?? null,
  };
}
