import {
  ABANDONED_MS,
  type Allowance,
  type LimitList,
  type Limits,
  type LimitTarget,
  type LimitUse,
  type Served,
} from "../contract.js";
import { allowanceOf } from "../limits/overrides.js";
import { PLACES } from "../limits/running.js";
import { SlidingWindow } from "../limits/sliding-window.js";
import { table } from "../sql/batch.js";
import { NOW } from "../sql/fragments.js";
import { atomically, onlyRow } from "../sql/operation.js";
import { type Operation, q } from "../sql/query.js";

const MAX_OVERRIDES = 1000;

type Target = Required<LimitTarget> & { readonly key: string };
type Declared = Pick<LimitUse, "declared" | "perKey" | "tasks">;

const idOf = ({ scope, name, key }: Target): string => JSON.stringify([scope, name, key]);
const isSet = ({ concurrency, throttle }: Allowance): boolean => (concurrency ?? throttle) !== undefined;

/** Every limit that a live node declares or that has an override, with how much of it is in use. */
export function* readLimits(): Operation<LimitList> {
  const [leases, overrides] = yield* atomically([
    q<{ serves: string }>`
      select serves from watchbill.nodes where evicted is null and heartbeat_at > ${NOW} - ${ABANDONED_MS} order by joined_at`,
    q<Target & { allowance: string }>`
      select scope, name, key, allowance from watchbill.limit_overrides order by scope, name, key limit ${MAX_OVERRIDES + 1}`,
  ]);
  // During a deploy nodes may disagree. The one that joined last is shown.
  const served = leases.flatMap(({ serves }) => JSON.parse(serves) as Served[]);
  const limitsByName = new Map(served.map(({ name, limits }) => [name, limits]));
  const stored = overrides.slice(0, MAX_OVERRIDES);
  const overrideById = new Map(stored.map((row) => [idOf(row), row.allowance]));
  const targets = [
    ...new Map([...declaredTargets(limitsByName), ...stored].map((each) => [idOf(each), each])).values(),
  ];
  const { now, startsOf, runningOf } = yield* readUse(targets);
  const limits = targets.map((target): LimitUse => {
    const override = overrideById.get(idOf(target)) ?? null;
    const code = declarationOf(target, limitsByName);
    const { throttle } = allowanceOf(code.declared, override);
    return {
      scope: target.scope,
      name: target.name,
      key: target.key || undefined,
      ...code,
      override: override === null ? undefined : (JSON.parse(override) as Allowance),
      running: runningOf(target),
      started: throttle && throttle.max - new SlidingWindow(startsOf(target), throttle, now).room,
    };
  });
  const byName = (a: LimitUse, b: LimitUse): number =>
    a.name.localeCompare(b.name) || a.scope.localeCompare(b.scope) || (a.key ?? "").localeCompare(b.key ?? "");
  return { limits: limits.sort(byName), hasMore: overrides.length > MAX_OVERRIDES };
}

function declaredTargets(limitsByName: ReadonlyMap<string, Limits | undefined>): Target[] {
  return [...limitsByName].flatMap(([name, limits]): Target[] => {
    if (!limits) return [];
    const own: Target[] = isSet(limits) || isSet(perKeyOf(limits)) ? [{ scope: "task", name, key: "" }] : [];
    return limits.shared ? [...own, { scope: "limit", name: limits.shared.name, key: "" }] : own;
  });
}

const perKeyOf = (limits: Limits | undefined): Allowance => ({
  concurrency: limits?.concurrencyPerKey,
  throttle: limits?.throttlePerKey,
});

function declarationOf({ scope, name, key }: Target, limitsByName: ReadonlyMap<string, Limits | undefined>): Declared {
  const own = ({ concurrency, throttle }: Allowance = {}): Allowance => ({ concurrency, throttle });
  if (scope === "limit") {
    const sharing = [...limitsByName].filter(([, limits]) => limits?.shared?.name === name);
    return { declared: own(sharing[0]?.[1]?.shared), tasks: sharing.map(([task]) => task), perKey: undefined };
  }
  const perKey = perKeyOf(limitsByName.get(name));
  const tasks = limitsByName.has(name) ? [name] : [];
  if (key) return { declared: perKey, tasks, perKey: undefined };
  return { declared: own(limitsByName.get(name)), tasks, perKey: isSet(perKey) ? perKey : undefined };
}

function* readUse(targets: readonly Target[]) {
  const running = q`from watchbill.tasks where state = 'running'`;
  const [clock, windows, places] = yield* atomically([
    q<{ now: number }>`select ${NOW} as now`,
    q<Target & { starts: string | null }>`
      select r.scope, r.name, r.key, case
        when r.scope = 'limit' then (select s.starts from watchbill.shared_limits s where s.name = r.name)
        when r.key = '' then (select s.starts from watchbill.limit_states s where s.name = r.name)
        else (select s.starts from watchbill.key_queues s where s.name = r.name and s.key = r.key) end as starts
      from ${table(targets, { scope: "text", name: "text", key: "text" })} r`,
    q<Target & { running: number }>`
      select 'task' as scope, name, '' as key, ${PLACES} as running ${running} group by name
      union all select 'task', name, key, ${PLACES} ${running} and coalesce(key, '') <> '' group by name, key
      union all select 'limit', shared_limit, '', ${PLACES} ${running} and shared_limit is not null group by shared_limit`,
  ]);
  const startsById = new Map(windows.map((row) => [idOf(row), row.starts]));
  const runningById = new Map(places.map((row) => [idOf(row), row.running]));
  return {
    now: onlyRow(clock).now,
    startsOf: (target: Target) => startsById.get(idOf(target)) ?? null,
    runningOf: (target: Target) => runningById.get(idOf(target)) ?? 0,
  };
}
