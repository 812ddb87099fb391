import { ABANDONED_MS, CRON_PREFIX, cronScheduleId, type Declaration } from "../contract.js";
import { deleteSchedules } from "../schedules/last-runs.js";
import { table } from "../sql/batch.js";
import { hasAny, isIn, isKey, NOW } from "../sql/fragments.js";
import { atomically } from "../sql/operation.js";
import { type Operation, type Query, q } from "../sql/query.js";

// During a deploy, nodes with old and new code start in any order. So a name's settings are not those of the last node
// to start: each lease carries its node's, and the fleet's are worked out from the live leases. The stored
// settings remain after the last node has gone.

type Settings = Omit<Declaration, "timeoutMs" | "retries" | "backoff">;

const COLUMNS = {
  name: "text",
  version: "int",
  maxWaiting: "int",
  keepDoneMs: "int",
  keepDeadMs: "int",
  hasOnDead: "int",
  hasKey: "int",
  hasTags: "int",
} as const;
const FIELDS = Object.keys(COLUMNS) as (keyof typeof COLUMNS)[];

/** The higher version's settings win. Within one version, each setting takes the value that keeps or allows the most. */
function merge(a: Settings, b: Settings): Settings {
  if (a.version !== b.version) return a.version > b.version ? a : b;
  return {
    ...a,
    maxWaiting: Math.max(a.maxWaiting, b.maxWaiting),
    keepDoneMs: Math.max(a.keepDoneMs, b.keepDoneMs),
    keepDeadMs: Math.max(a.keepDeadMs, b.keepDeadMs),
    hasOnDead: a.hasOnDead || b.hasOnDead,
    hasKey: a.hasKey || b.hasKey,
    hasTags: a.hasTags || b.hasTags,
    hasCron: a.hasCron || b.hasCron,
  };
}

/** Inserts rows for task names that are new to the store. Sorted, so that nodes which start together cannot deadlock. */
export function addNewNames(declarations: readonly Declaration[]): Query[] {
  const batch = table(
    declarations.toSorted((a, b) => (a.name < b.name ? -1 : 1)),
    COLUMNS,
  );
  return [
    q`insert into watchbill.task_types (name, version, max_waiting, keep_done_ms, keep_dead_ms, has_on_dead, has_key, has_tags)
      select * from ${batch} r where true on conflict do nothing`,
    q`insert into watchbill.limit_states (name) select r.name from ${batch} r where true on conflict do nothing`,
  ];
}

const lockNames = (names: readonly string[]): Query =>
  q`select 1 from watchbill.task_types where name ${isIn(names)} order by name for update`;

const LIVE_LEASES = q`
  from watchbill.nodes where evicted is null and declarations is not null and heartbeat_at > ${NOW} - ${ABANDONED_MS}`;

/**
 * Brings each name's settings in line with the live leases. A node that has just joined passes its names. It then waits
 * for any node that is writing settings which were worked out before its lease was there.
 */
export function* mergeDeclarations(joinedNames: readonly string[] = []): Operation<void> {
  const [, leases, declared, stored] = yield* atomically([
    joinedNames.length > 0 && lockNames(joinedNames),
    q<{ id: string }>`select id ${LIVE_LEASES}`,
    q<{ declarations: string }>`select distinct declarations ${LIVE_LEASES}`,
    q<Settings>`
      select name, version, max_waiting, keep_done_ms, keep_dead_ms, has_on_dead, has_key, has_tags,
        ${hasAny(q`from watchbill.schedules s where s.id = ${CRON_PREFIX} || k.name`)} as has_cron
      from watchbill.task_types k`,
  ]);
  const outdated = findOutdated(
    stored,
    declared.flatMap(({ declarations }) => JSON.parse(declarations) as Settings[]),
  );
  if (outdated.length === 0) return;
  const nobodyHasJoined = q`not ${hasAny(q`${LIVE_LEASES} and not (id ${isIn(leases.map(({ id }) => id))})`)}`;
  const unscheduled = outdated.filter(({ hasCron }) => !hasCron).map(({ name }) => cronScheduleId(name));
  const [, updated] = yield* atomically([
    lockNames(outdated.map(({ name }) => name)),
    q`update watchbill.task_types as k set version = r.version, max_waiting = r.max_waiting, keep_done_ms = r.keep_done_ms,
        keep_dead_ms = r.keep_dead_ms, has_on_dead = r.has_on_dead, has_key = r.has_key,
        has_tags = r.has_tags, untagged_before = case when r.has_tags = 1 then k.untagged_before end
      from ${table(outdated, COLUMNS)} r where k.name ${isKey(q`r.name`)} and ${nobodyHasJoined} returning 1`,
    ...deleteSchedules(unscheduled, nobodyHasJoined),
  ]);
  if (updated.length === 0) yield* mergeDeclarations();
}

/** Whether the code of a live node gives this task a `cron` option. */
export function* isCronDeclared(name: string): Operation<boolean> {
  const rows = yield* q<{ declarations: string }>`select distinct declarations ${LIVE_LEASES}`;
  const declared = rows.flatMap(({ declarations }) => JSON.parse(declarations) as Settings[]);
  return declared.some((each) => each.name === name && each.hasCron);
}

/** Merges the declarations for each name, and returns the results that differ from the stored settings. */
function findOutdated(stored: readonly Settings[], declarations: readonly Settings[]): Settings[] {
  const merged = new Map<string, Settings>();
  for (const declared of declarations)
    merged.set(declared.name, merge(merged.get(declared.name) ?? declared, declared));
  return stored.flatMap((row) => {
    const wanted = merged.get(row.name);
    if (!wanted) return [];
    const differs = FIELDS.some((field) => field !== "name" && Number(wanted[field] ?? 0) !== (row[field] ?? 0));
    return differs || (row.hasCron && !wanted.hasCron) ? [wanted] : [];
  });
}
