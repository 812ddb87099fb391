import {
  ABANDONED_MS,
  type Allowance,
  CRASHES_TO_SUSPECT,
  FOR_EVER,
  type QueueObstacle,
  type Served,
  type TaskRow,
} from "../contract.js";
import { NOW } from "../sql/fragments.js";
import { atomically, onlyRow } from "../sql/operation.js";
import { type Operation, q } from "../sql/query.js";
import { busyOf, countAwaitingRetry, countRunningOfKey } from "./key-queues.js";
import { allowanceOf, overrideOf } from "./overrides.js";
import { pausedUntil } from "./pauses.js";
import { countRunning, PLACES } from "./running.js";
import { readSharedLimit } from "./shared-limits.js";
import { SlidingWindow } from "./sliding-window.js";

interface Facts {
  readonly now: number;
  readonly namePausedUntil: number;
  readonly keyPausedUntil: number;
  readonly nameStarts: string | null;
  readonly keyStarts: string | null;
  readonly nameOverride: string | null;
  readonly keyOverride: string | null;
  readonly runningOfKey: number;
  readonly awaitingRetry: number;
  readonly running: number;
}

/** Why no node starts a waiting task, going by the same rules as a claim. */
export function* findQueueObstacle(task: TaskRow): Operation<QueueObstacle> {
  const { name, key } = task;
  const leases = yield* q<{ id: string; serves: string }>`
    select id, serves from watchbill.nodes where evicted is null and heartbeat_at > ${NOW} - ${ABANDONED_MS}`;
  const serving = leases.flatMap(({ id, serves }) =>
    (JSON.parse(serves) as Served[]).flatMap((served) => (served.name === name ? { ...served, id } : [])),
  );
  const able = serving.filter(({ version }) => version >= task.version);
  const limits = able[0]?.limits;
  const [factRows, [shared], byNode] = yield* atomically([
    q<Facts>`
      select ${NOW} as now, ${pausedUntil(name)} as name_paused_until, ${key === null ? 0 : pausedUntil(name, key)} as key_paused_until,
        (select starts from watchbill.limit_states where name = ${name}) as name_starts,
        (select starts from watchbill.key_queues where name = ${name} and key = ${key}) as key_starts,
        ${overrideOf("task", name)} as name_override, ${key === null ? null : overrideOf("task", name, key)} as key_override,
        ${key === null ? 0 : countRunningOfKey(name, key)} as running_of_key,
        ${key === null ? 0 : countAwaitingRetry(name, key)} as awaiting_retry, ${countRunning(q`name = ${name}`)} as running`,
    limits?.shared !== undefined && readSharedLimit(limits.shared),
    able.some(({ slots }) => slots !== undefined) &&
      q<{ owner: string; running: number }>`
        select owner, ${PLACES} as running from watchbill.tasks where state = 'running' and name = ${name} group by owner`,
  ]);
  const { now, ...facts } = onlyRow(factRows);
  if (facts.namePausedUntil > now) return { reason: "paused" };
  if (facts.keyPausedUntil > now) return { reason: facts.keyPausedUntil === FOR_EVER ? "key-paused" : "retry-after" };
  if (able.length === 0) return { reason: serving.length === 0 ? "unserved" : "version" };

  const isUsedUp = ({ throttle }: Allowance, starts: string | null) =>
    new SlidingWindow(starts, throttle, now).room === 0;
  const ofName = allowanceOf(limits ?? {}, facts.nameOverride);
  const ofKey = allowanceOf(
    { concurrency: limits?.concurrencyPerKey, throttle: limits?.throttlePerKey },
    facts.keyOverride,
  );
  if (facts.running >= (ofName.concurrency ?? Infinity)) return { reason: "concurrency" };
  if (busyOf(ofKey.concurrency, facts.runningOfKey, facts.awaitingRetry) >= (ofKey.concurrency ?? Infinity))
    return { reason: "key-concurrency" };
  if (isUsedUp(ofName, facts.nameStarts)) return { reason: "throttle" };
  if (isUsedUp(ofKey, facts.keyStarts)) return { reason: "key-throttle" };
  if (limits?.shared && shared) {
    const [allowance, limit] = [allowanceOf(limits.shared, shared.override), limits.shared.name];
    if (shared.running >= (allowance.concurrency ?? Infinity)) return { reason: "limit-concurrency", limit };
    if (isUsedUp(allowance, shared.starts)) return { reason: "limit-throttle", limit };
  }
  const runningOn = new Map(byNode.map(({ owner, running }) => [owner, running]));
  if (able.every(({ id, slots = Infinity }) => (runningOn.get(id) ?? 0) >= slots)) return { reason: "task-slots" };
  if (task.crashes >= CRASHES_TO_SUSPECT) return { reason: "suspect" };
  return { reason: limits?.batching && now < (task.runAt ?? 0) + limits.batching.waitMs ? "batch" : "slots" };
}
