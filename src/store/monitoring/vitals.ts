import { WatchbillError } from "../../base/errors.js";
import type { ConnectionRoom, ServerSettings, Snapshot, Vitals } from "../contract.js";
import { NOW } from "../sql/fragments.js";
import { atomically } from "../sql/operation.js";
import { byDialect, type Operation, q, type Query } from "../sql/query.js";

// Reads the database's own health and settings. None of it needs more rights than a node has.

const OWN_SCHEMA = q`(select relnamespace from pg_class where oid = 'watchbill.nodes'::regclass)`;

export function* readClock(): Operation<number> {
  const [[clock]] = yield* atomically([q<{ now: number }>`select ${NOW} as now`]);
  return clock?.now as number;
}

/** Throws if this connection lacks the access that a node needs. It takes no lock, so other sessions cannot make it fail. */
export function* checkAccess(): Operation<void> {
  const [[denied]] = yield* atomically([
    byDialect<{ name: string }>({
      sqlite: q`select name from sqlite_master where false`,
      postgres: q`
        select oid::regclass::text as name from pg_class, unnest('{select,insert,update,delete}'::text[]) needed
        where relnamespace = ${OWN_SCHEMA} and relkind = 'r' and not has_table_privilege(oid, needed) limit 1`,
    }),
  ]);
  if (!denied) return;
  throw new WatchbillError("STORE_REFUSED", {
    message: `The role lacks rights on the table ${denied.name}.`,
    remedy: "Grant it select, insert, update and delete on all tables in that schema.",
  });
}

export function* readVitals(): Operation<Vitals> {
  const millisecondsSince = (time: Query): Query => q`floor(date_part('epoch', now() - ${time}) * 1000)`;
  const [[size], [oldestSnapshot], [room], nodes] = yield* atomically([
    byDialect<{ bytes: number }>({
      sqlite: q`select page_count * page_size as bytes from pragma_page_count(), pragma_page_size()`,
      postgres: q`
        select sum(pg_total_relation_size(oid)) as bytes from pg_class
        where relnamespace = ${OWN_SCHEMA} and relkind = 'r'`,
    }),
    byDialect<Snapshot>({
      postgres: q`
        select * from (
          select case when datname is null then 'standby' else 'session' end as kind, pid::text as id,
            nullif(application_name, '') as application, ${millisecondsSince(q`xact_start`)} as age_ms,
            greatest(age(backend_xmin), age(backend_xid)) as transactions_behind
          from pg_stat_activity
          where coalesce(datname = current_database(), true) and usesysid is not null and pid <> pg_backend_pid()
            and pid not in (select pid from pg_stat_progress_vacuum)
          union all select 'slot', slot_name::text, null, null, age(xmin) from pg_replication_slots
          union all select 'prepared', gid, null, ${millisecondsSince(q`prepared`)}, age(transaction)
          from pg_prepared_xacts where database = current_database()) holders
        where transactions_behind is not null order by transactions_behind desc, age_ms desc nulls last limit 1`,
    }),
    byDialect<Omit<ConnectionRoom, "nodes">>({
      postgres: q`
        with others as (
          select datname, usename from pg_stat_activity where datname is not null and usename is not null
            and application_name not in (select tag from watchbill.nodes where evicted is null))
        select "limit", others from (
          select current_setting('max_connections')::int - current_setting('superuser_reserved_connections')::int as "limit",
            (select count(*) from others) as others
          union all select datconnlimit, (select count(*) from others where datname = current_database())
          from pg_database where datname = current_database() and datconnlimit >= 0
          union all select rolconnlimit, (select count(*) from others where usename = session_user)
          from pg_roles where rolname = session_user and rolconnlimit >= 0) limits
        order by "limit" - others limit 1`,
    }),
    byDialect<{ maxConnections: number | null }>({
      postgres: q`select max_connections from watchbill.nodes where evicted is null and pooled = 0`,
    }),
  ]);
  const connections = room && { ...room, nodes: nodes.map(({ maxConnections }) => maxConnections) };
  return { sizeBytes: size?.bytes as number, oldestSnapshot, connections };
}

export function* readServerSettings(): Operation<ServerSettings | undefined> {
  const [[settings]] = yield* atomically([
    byDialect<ServerSettings>({
      postgres: q`
        select current_setting('server_version') as version, current_setting('fsync') as fsync,
          current_setting('full_page_writes') as full_page_writes, current_setting('autovacuum') as autovacuum,
          current_setting('synchronous_commit') as synchronous_commit,
          current_setting('synchronous_standby_names') as synchronous_standby_names,
          coalesce(current_setting('neon.timeline_id', true), '') <> '' as is_neon,
          (select count(*) from pg_stat_replication r
            where not exists (select 1 from pg_replication_slots s where s.active_pid = r.pid and s.slot_type = 'logical')
          ) as standbys`,
    }),
  ]);
  return settings;
}
