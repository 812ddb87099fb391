import { groupBy } from "../../base/group-by.js";
import type { Lending, LoanRequest, TupleKeys } from "../contract.js";
import { type Announced, CHANGED } from "../hints.js";
import { holdsLease } from "../leases/leases.js";
import { FORCE_WRITE } from "../sql/force-write.js";
import { table } from "../sql/batch.js";
import { advisoryLock, hasAny, isIn, isKey, NOW } from "../sql/fragments.js";
import { atomically, atomicallyByQuery } from "../sql/operation.js";
import { byDialect, type Operation, type Query, q } from "../sql/query.js";
import { wasDoneBy, logTupleEvents, trimTupleEvents } from "./tuple-events.js";
import { batchOfPatterns, fromStoredKeys, oldestMatches, toStoredKeys } from "./tuple-index.js";
import { addWakeUps, deleteTuples, isMarked, markTuples } from "./tuples.js";

const BATCH = 1000;

/** Goes before a loan's id, in the event that records its return. */
const RETURNED = "returned ";
/** Goes before a loan's id, in the loan that nobody holds and that hides a tuple which was released with a delay. */
const DELAYED = "delayed ";

const isLentAs = (loan: string | Query): Query => q`t.loan = ${loan}`;

/** Whether the loan's time, if it has a limit, has yet to run out. */
const IS_IN_TIME = q`coalesce(loan_until + 0 > ${NOW}, true)`;

const hasEnded = (loan: string | Query): Query => q`(${wasDoneBy(loan)} or ${wasDoneBy(q`${RETURNED} || ${loan}`)})`;

const batchOf = (loans: readonly string[]): Query =>
  table(
    loans.toSorted().map((loan) => ({ loan })),
    { loan: "text" },
  );

interface LendingRow {
  readonly loan: string;
  readonly body: string | null;
  readonly deliveries: number | null;
  readonly hasEnded: number;
}

/**
 * Lends the oldest match of each request, and gives its body. A repeat gives the same tuple, and a try that arrives after
 * its loan has ended gets none.
 */
export function* lendTuples(requests: readonly LoanRequest[]): Operation<Announced<Lending[]>> {
  const byLoan = new Map<string, LendingRow>();
  for (let left = requests; left.length > 0; ) {
    const batch = batchOf(left.map(({ loan }) => loan));
    const byPattern = [...groupBy(left, ({ pattern }) => toStoredKeys(pattern))];
    const shared = byPattern.filter(([, group]) => group.length > 1);
    const single = byPattern.flatMap(([, group]) => (group.length > 1 ? [] : group));
    const byLength = [...groupBy(single, ({ pattern }) => pattern.length).values()];
    const lent = q<LendingRow>`
      select r.loan, (select body from watchbill.tuples t where ${isLentAs(q`r.loan`)} for update) as body,
        (select deliveries from watchbill.tuples t where ${isLentAs(q`r.loan`)}) as deliveries,
        ${hasEnded(q`r.loan`)} as has_ended from ${batch} r`;
    // A request that lost its tuple to another of its statement goes again, if it has another match.
    const findLosers = byLength
      .filter((group) => group.length > 1)
      .map(
        (group) => q<{ loan: string }>`select new_loan as loan from (${chooseEach(group)}) c where tuple is not null`,
      );
    const rowsOf = yield* atomicallyByQuery([
      // An earlier try may still be committing. Unseen, it would leave two tuples under one loan, and an ack removes both.
      byDialect({ postgres: q`select count(*) from ${batch} r, lateral (${advisoryLock(q`r.loan`)}) locked` }),
      ...byLength.map((group) => lend(chooseEach(group))),
      ...shared.map(([keys, group]) => lend(chooseInTurn(group, fromStoredKeys(keys)))),
      ...findLosers,
      // Its lock is a write, so that a repeat too waits for a synchronous standby.
      lent,
    ]);
    for (const row of rowsOf(lent)) byLoan.set(row.loan, row);
    const losers = new Set(findLosers.flatMap((query) => rowsOf(query)).map(({ loan }) => loan));
    left = left.filter(({ loan }) => losers.has(loan));
  }
  const result = requests.map(({ loan }) => ({
    body: byLoan.get(loan)?.body ?? undefined,
    deliveries: byLoan.get(loan)?.deliveries ?? undefined,
    hasEnded: byLoan.get(loan)?.hasEnded === 1,
  }));
  return { result, hints: [] };
}

/** Whether the request `r` has yet to borrow a tuple, and may. */
const MAY_BORROW = q`
  not ${hasAny(q`from watchbill.tuples t where ${isLentAs(q`r.loan`)}`)} and not ${hasEnded(q`r.loan`)}
  and (r.owner is null or ${holdsLease(q`r.owner`)})`;
const REQUEST_COLUMNS = { loan: "text", owner: "text", holdMs: "int" } as const;
const TERMS = q`r.loan as new_loan, r.owner as borrower, r.hold_ms`;

const requestRow = ({ loan, pattern, term }: LoanRequest) => ({
  loan,
  pattern,
  owner: "owner" in term ? term.owner : null,
  holdMs: "holdMs" in term ? term.holdMs : null,
});

/** Chooses and locks a tuple for each of several requests that have the same pattern. */
function chooseInTurn(requests: readonly LoanRequest[], pattern: TupleKeys): Query {
  return q`
    with asking as materialized (
      select ${TERMS}, row_number() over () as place
      from ${table(requests.map(requestRow), REQUEST_COLUMNS)} r where ${MAY_BORROW}),
    matching as materialized (
      select seq, row_number() over (order by seq) as place
      from (${oldestMatches(pattern, { limit: requests.length, lock: true })}) oldest)
    select asking.*, matching.seq as tuple from asking join matching using (place)`;
}

/** The same for requests whose patterns differ, and have one length. Two of them may choose the same tuple. */
function chooseEach(requests: readonly LoanRequest[]): Query {
  const { batch, keys } = batchOfPatterns(requests.map(requestRow), REQUEST_COLUMNS);
  return q`select ${TERMS}, (${oldestMatches(keys, { limit: 1, lock: true })}) as tuple from ${batch} r where ${MAY_BORROW}`;
}

function lend(choices: Query): Query {
  return q`
    with c as materialized (${choices})
    update watchbill.tuples as u
    set loan = c.new_loan, deliveries = u.deliveries + 1, owner = c.borrower, loan_until = ${NOW} + c.hold_ms
    from c where u.seq ${isKey(q`c.tuple`)}`;
}

/** Removes the lent tuples. Gives false for a loan that had ended. */
export function* acknowledgeLoans(loans: readonly string[]): Operation<Announced<boolean[]>> {
  const mark = `acknowledged ${loans[0]}`;
  const [taken] = yield* atomically([
    q<{ loan: string }>`
      update watchbill.tuples set mark = ${mark}
      where loan ${isIn(loans)} and loan is not null and ${IS_IN_TIME} returning loan`,
    logTupleEvents("take", isMarked(mark), q`t.loan`),
    ...deleteTuples(isMarked(mark)),
  ]);
  const done = new Set(taken.map(({ loan }) => loan));
  const others = loans.filter((loan) => !done.has(loan));
  if (others.length > 0) {
    const doneEarlier = q<{ loan: string }>`select r.loan from ${batchOf(others)} r where ${wasDoneBy(q`r.loan`)}`;
    const [earlier] = yield* atomically([doneEarlier, ...FORCE_WRITE]);
    for (const { loan } of earlier) done.add(loan);
  }
  return { result: loans.map((loan) => done.has(loan)), hints: taken.length > 0 ? [CHANGED] : [] };
}

/** A renewal never shortens a loan, so one that arrives late does no harm. A loan with no time limit is only checked. */
export function* renewLoan(loan: string, holdMs: number): Operation<Announced<boolean>> {
  const [renewed] = yield* atomically([
    q`update watchbill.tuples as t
      set loan_until = case when loan_until - ${holdMs} < ${NOW} then ${NOW} + ${holdMs} else loan_until end
      where ${isLentAs(loan)} and ${IS_IN_TIME} returning seq`,
  ]);
  return { result: renewed.length > 0, hints: [] };
}

/**
 * With a delay, the tuple passes to a loan that nobody holds. That loan runs out as any other does, which wakes whoever
 * waits for the tuple.
 */
export function* releaseLoan(loan: string, delayMs = 0): Operation<Announced<void>> {
  const delay = q`
    update watchbill.tuples as t set loan = ${DELAYED + loan}, owner = null, loan_until = ${NOW} + ${delayMs}
    where ${isLentAs(loan)} and ${IS_IN_TIME}`;
  yield* atomically([
    advisoryLock(loan),
    // A taker that passed the tuple over may still have it locked, and `returnTuples` would skip it.
    q`select 1 from watchbill.tuples t where ${isLentAs(loan)} for update`,
    delayMs > 0 && delay,
    ...returnTuples(isLentAs(loan)),
    // The try that borrows may still be on its way. This event matches no pattern, and only tells that try to do nothing.
    q`insert into watchbill.tuple_events (at, kind, call_id, keys, body)
      select ${NOW}, 'return', ${RETURNED + loan}, '', '' where not ${wasDoneBy(RETURNED + loan)}`,
  ]);
  return { result: undefined, hints: [CHANGED] };
}

/** Ends a batch of the loans `t` that match `which`. The first query returns their tuples. */
export function returnTuples(which: Query): [Query<{ seq: number }>, ...Query[]] {
  const returning = isMarked("returning");
  return [
    markTuples("returning", q`select seq from watchbill.tuples t where ${which} limit ${BATCH} for update skip locked`),
    logTupleEvents("return", returning, q`${RETURNED} || t.loan`),
    addWakeUps(returning),
    q`update watchbill.tuples as t set mark = null, loan = null, owner = null, loan_until = null where ${returning}`,
  ];
}

/** Ends a batch of the loans and tuples whose time is up. Returns true if more remain. */
export function* expireTuples(since: number): Operation<Announced<boolean>> {
  const [returned, ...afterReturning] = returnTuples(q`loan_until between ${since} and ${NOW}`);
  // A tuple on loan is its borrower's until the loan ends.
  const due = q`
    select seq from watchbill.tuples where expires_at between ${since} and ${NOW} and coalesce(loan, '') = ''
    limit ${BATCH} for update skip locked`;
  const expired = markTuples("expiring", due);
  const rowsOf = yield* atomicallyByQuery([
    returned,
    ...afterReturning,
    expired,
    logTupleEvents("expire", isMarked("expiring")),
    ...deleteTuples(isMarked("expiring")),
  ]);
  const most = Math.max(rowsOf(returned).length, rowsOf(expired).length);
  return { result: (yield* trimTupleEvents()) || most === BATCH, hints: most > 0 ? [CHANGED] : [] };
}
