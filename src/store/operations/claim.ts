import type { ClaimedTask, StoredStep, Wanted } from "../contract.js";
import { andCommit, isIn, literal, NOW, type Operation, type Query, q, together } from "../query.js";
import { ROUTE } from "../schema.js";

export interface ClaimRequest {
  readonly owner: string;
  /** At equal priority the names take turns, in this order. */
  readonly wanted: readonly Wanted[];
  readonly slots: number;
  /** The names among which to look for one suspect. */
  readonly suspects: readonly Pick<Wanted, "name" | "version">[];
}

export interface Claim {
  /** In the order in which to start them. */
  readonly tasks: ClaimedTask[];
  /** Then it is the first. */
  readonly foundSuspect: boolean;
  /** Names that gave fewer tasks than were asked of them. */
  readonly exhausted: string[];
}

export const PLAIN = literal(`${ROUTE} = 0`);
export const SUSPECT = literal(`${ROUTE} = 1`);

/** Claiming ahead must not fill the memory. */
const LARGEST_INPUT_AHEAD = 8192;

export function isPaused(name: string | Query, key: string | Query = ""): Query {
  return q`coalesce((select p.until from watchbill.pauses p where p.name = ${name} and p.key = ${key}), 0) > ${NOW}`;
}

/** Claims tasks of names that have no limits. */
export function* claim(request: ClaimRequest): Operation<Claim> {
  const { owner, wanted } = request;
  const tasks: ClaimedTask[] = [];
  for (const kind of request.suspects) {
    if (tasks.length === 0) tasks.push(...(yield* takeNext(owner, kind, SUSPECT, 1)));
  }
  const foundSuspect = tasks.length > 0;
  const slots = request.slots - tasks.length;
  const { shares, idle } = yield* shareOut(wanted, slots);
  const results = yield* andCommit([
    ...shares.map(({ kind, count }) => takeNext(owner, kind, PLAIN, count)),
    ...shares.map(
      ({ kind, mayTakeAhead }) => mayTakeAhead && kind.ahead > 0 && takeNext(owner, kind, PLAIN, kind.ahead, true),
    ),
  ]);
  const exhausted = shares.filter(({ count }, index) => (results[index] as ClaimedTask[]).length < count);
  tasks.push(
    ...results.slice(0, shares.length).flat().sort(inOrder),
    ...results.slice(shares.length).flat().sort(inOrder),
  );
  return {
    tasks: yield* withSteps(tasks),
    foundSuspect,
    exhausted: [...idle, ...exhausted.map(({ kind }) => kind.name)],
  };
}

export const inOrder = (a: ClaimedTask, b: ClaimedTask): number => b.priority - a.priority || a.seq - b.seq;

interface Share {
  readonly kind: Wanted;
  count: number;
  /** Only a name whose whole front has the top priority, or what it takes ahead would overtake better tasks. */
  mayTakeAhead: boolean;
}

/** Divides the slots among the names by looking, without locks, at the front of each. */
function* shareOut(wanted: readonly Wanted[], slots: number): Operation<{ shares: Share[]; idle: string[] }> {
  if (slots === 0) return { shares: [], idle: [] };
  if (wanted.length <= 1)
    return { shares: wanted.map((kind) => ({ kind, count: slots, mayTakeAhead: true })), idle: [] };
  const fronts = yield* together(
    wanted.map((kind) => q<{ rank: number }>`select rank ${ready(kind, PLAIN)} order by rank, seq limit ${slots}`),
  );
  const shares = wanted.map((kind): Share => ({ kind, count: 0, mayTakeAhead: false }));
  const candidates = fronts
    .flatMap((front, index) => front.map(({ rank }, turn) => ({ rank, turn, share: shares[index] as Share })))
    .sort((a, b) => a.rank - b.rank || a.turn - b.turn);
  for (const { share } of candidates.slice(0, slots)) share.count++;
  for (const { share, turn, rank } of candidates)
    if (turn === slots - 1) share.mayTakeAhead = rank === candidates[0]?.rank;
  return {
    shares: shares.filter((share) => share.count > 0),
    idle: wanted.filter((_, index) => fronts[index]?.length === 0).map((kind) => kind.name),
  };
}

function ready({ name, version, after }: Omit<Wanted, "ahead">, route: Query): Query {
  return q`
    from watchbill.tasks
    where state = 'waiting' and name = ${name} and ${route} and version <= ${version} and not ${isPaused(name)}
      ${after ? q`and (rank, seq) > (${-after.priority}, ${after.seq})` : q``}`;
}

export function takeNext(
  owner: string,
  kind: Omit<Wanted, "ahead">,
  route: Query,
  count: number,
  ahead = false,
): Query<ClaimedTask> {
  const next = q`select seq ${ready(kind, route)} order by rank, seq limit ${count} for update skip locked`;
  // A crash is not held against a task that was taken ahead. So one that has been through a crash never is again.
  const eligible = ahead ? q`and moved = 0 and octet_length(input) <= ${LARGEST_INPUT_AHEAD}` : q``;
  return take(owner, q`seq ${isIn(next)} ${eligible}`, ahead);
}

/** While this lock is held the lease cannot be deleted, so what is taken under it is found and freed. */
export function holdsLease(owner: string): Query {
  return q`exists (select 1 from watchbill.nodes where id = ${owner} and evicted is null for key share)`;
}

export function take(owner: string, which: Query, ahead = false): Query<ClaimedTask> {
  return q`
    update watchbill.tasks
    set state = 'running', owner = ${owner}, ran_on = ${owner}, fence = fence + 1, started_at = ${NOW},
      attempts = attempts + 1 - resuming, resuming = 0, ahead = ${ahead}, coalesce_key = null
    where ${which} and ${holdsLease(owner)}
    returning seq, owner, fence, -rank as priority, id, name, input, version, attempts, failures, crashes, key, parent,
      meta, trace, linger_ms, scheduled_at, run_at, started_at`;
}

const NO_STEPS: readonly StoredStep[] = [];
export const STEP_COLUMNS = q`name, kind, status, value, failures, position, wake_at`;

/** Read after the claim: by then no earlier holder can add a step. */
export function* withSteps(tasks: ClaimedTask[]): Operation<ClaimedTask[]> {
  const stepsBySeq = new Map<number, StoredStep[]>(tasks.filter((task) => task.fence > 1).map(({ seq }) => [seq, []]));
  const [steps] = yield* andCommit([
    stepsBySeq.size > 0 &&
      q<StoredStep & { task: number }>`
        select task, ${STEP_COLUMNS} from watchbill.steps where task ${isIn([...stepsBySeq.keys()])}`,
  ]);
  for (const step of steps) stepsBySeq.get(step.task)?.push(step);
  return tasks.map((task) => Object.assign(task, { steps: stepsBySeq.get(task.seq) ?? NO_STEPS }));
}
