import type { Clock } from "../../base/clock.js";
import { continueCascade } from "../admin/cascades.js";
import type { GroupWrite } from "../commit/contention.js";
import type {
  ClaimedTask,
  ClaimStore,
  EnqueueRequest,
  EnqueueResult,
  EnqueueStore,
  MaintenanceStore,
  QueueStore,
} from "../contract.js";
import { type Database, ENGINE_READ, ENGINE_WRITE } from "../database.js";
import type { Hints } from "../hints.js";
import { assignKeys } from "../limits/assign-keys.js";
import { claimLimited } from "../limits/limited-claim.js";
import { type Runner } from "../commit/runner.js";
import { expireTuples } from "../space/loans.js";
import { relaySqlHints } from "../sql-api/relay.js";
import { onlyRow } from "../sql/operation.js";
import { wakeDue } from "../waits/timers.js";
import { wakeForTuples } from "../waits/tuple-waits.js";
import { attemptStore } from "./attempt-store.js";
import { claim, readClaims } from "./claim.js";
import { enqueue, enqueueAll, enqueueInside } from "./enqueue.js";
import { enqueueTogether, mayGoTogether } from "./enqueue-together.js";
import { release } from "./outcomes.js";
import { poll } from "./poll.js";
import { readPriorities } from "./priorities.js";
import { prune } from "../retention/retention.js";
import { ScanBounds } from "./scan-bounds.js";
import { loadSteps } from "./steps.js";

interface Parts {
  readonly database: Database;
  readonly runner: Runner;
  readonly hints: Hints;
  readonly clock: Clock;
}

export function queueStore(parts: Parts): QueueStore {
  const bounds = new ScanBounds(parts.database.dialect, parts.hints);
  return {
    ...enqueueStore(parts),
    ...claimStore(parts, bounds),
    ...attemptStore(parts.database, parts.runner, parts.clock),
    ...maintenanceStore(parts, bounds),
  };
}

function enqueueStore({ runner }: Parts): EnqueueStore {
  const group: GroupWrite<EnqueueRequest, EnqueueResult> = {
    async send(requests, options) {
      const results: (EnqueueResult | undefined)[] = [];
      // Under one name, the first try below is one statement already.
      const simple = requests.some(({ name }) => name !== requests[0]?.name) ? requests.filter(mayGoTogether) : [];
      if (simple.length > 0) {
        const written = await runner.write(() => enqueueTogether(simple), options);
        const byRequest = new Map(simple.map((request, index) => [request, written[index]?.[0]]));
        results.push(...requests.map((request) => byRequest.get(request)));
      }
      const merged = mergeByType(requests, (place) => results[place] === undefined);
      if (merged.length === 0) return results;
      const settled = await runner.writeTogether(
        merged.map(
          ({ request }) =>
            () =>
              enqueue(request, { isAllOrNothing: false }),
        ),
        options,
      );
      for (const [index, each] of settled.entries()) {
        if (each.status === "rejected") throw each.reason;
        merged[index]?.places.forEach((place, task) => (results[place] = each.value[task]));
      }
      return results;
    },
  };
  return {
    enqueueEach: (requests) => runner.contentionOf("client").sendGroup(requests, group),
    enqueueAll: (request) => runner.writeAlone(() => enqueueAll(request), "client"),
    enqueueInside: (tx, request) => runner.writeInside(tx, () => enqueueInside(request)),
  };
}

/** Merges requests that differ only in their tasks, and notes where each task came from. */
function mergeByType(
  requests: readonly EnqueueRequest[],
  isLeft: (place: number) => boolean,
): { request: EnqueueRequest; places: number[] }[] {
  const merged = new Map<string, { request: EnqueueRequest & { tasks: unknown[] }; places: number[] }>();
  for (const [place, request] of requests.entries()) {
    if (!isLeft(place)) continue;
    const type = `${request.version} ${request.maxWaiting} ${request.name}`;
    const group = merged.get(type) ?? { request: { ...request, tasks: [] }, places: [] };
    merged.set(type, group);
    group.request.tasks.push(onlyRow(request.tasks));
    group.places.push(place);
  }
  return [...merged.values()];
}

function claimStore({ database, runner, clock }: Parts, bounds: ScanBounds): ClaimStore {
  let limitedClaims = 0;
  /** Steps are loaded after the claim has committed. If they exhaust the memory, that then counts as a crash. */
  const withSteps = async <Claimed extends { tasks: ClaimedTask[] }>(claimed: Claimed): Promise<Claimed> =>
    claimed.tasks.some(({ fence }) => fence > 1)
      ? { ...claimed, tasks: await database.run(() => loadSteps(claimed.tasks), ENGINE_READ) }
      : claimed;
  return {
    poll: (request) => database.run(() => poll(request, bounds, clock), ENGINE_READ),
    readPriorities: (requests) => database.run(() => readPriorities(requests, bounds), ENGINE_READ),
    async claim(request) {
      const claimed = await database.run(() => claim(request, bounds), ENGINE_WRITE);
      const loaded = await withSteps(claimed);
      // The suspect comes first, and may have been left out.
      return claimed.foundSuspect
        ? { ...loaded, foundSuspect: loaded.tasks[0]?.seq === claimed.tasks[0]?.seq }
        : loaded;
    },
    claimLimited: (request) =>
      database
        .run(
          () => claimLimited(request, `${request.owner} ${++limitedClaims}`, bounds.beginScan(request.name)),
          ENGINE_WRITE,
        )
        .then(withSteps),
    assignKeys: (name, keys) => runner.write(() => assignKeys(name, keys), ENGINE_WRITE),
    readClaims: (owner, among) => database.run(() => readClaims(owner, among), ENGINE_READ),
    release: (claims) => runner.write(() => release(claims), ENGINE_WRITE),
  };
}

function maintenanceStore({ database, runner }: Parts, bounds: ScanBounds): MaintenanceStore {
  const retention = { afterParent: 0 };
  return {
    wakeDue: () => runner.write(() => wakeDue(bounds.since), ENGINE_WRITE),
    wakeForTuples: () => runner.write(() => wakeForTuples(bounds.since), ENGINE_WRITE),
    expireTuples: () => runner.write(() => expireTuples(bounds.since), ENGINE_WRITE),
    continueCascade: async (nonce) => !(await runner.writeAlone(() => continueCascade(nonce), "engine")),
    relaySqlHints: () => runner.write(relaySqlHints, ENGINE_WRITE),
    prune: () => database.run(() => prune(retention), ENGINE_WRITE),
  };
}
