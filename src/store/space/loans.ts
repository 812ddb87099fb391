import type { Lending, LoanRequest } from "../contract.js";
import { type Announced, CHANGED } from "../hints.js";
import { holdsLease } from "../leases/leases.js";
import { FORCE_WRITE } from "../sql/force-write.js";
import { table } from "../sql/batch.js";
import { advisoryLock, hasAny, isIn, NOW } from "../sql/fragments.js";
import { atomically, atomicallyByQuery } from "../sql/operation.js";
import { byDialect, type Operation, type Query, q } from "../sql/query.js";
import { wasDoneBy, logTupleEvents, trimTupleEvents } from "./tuple-events.js";
import { oldestMatches } from "./tuple-index.js";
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

/**
 * Lends the oldest match of each request, and gives its body. A repeat gives the same tuple, and a try that arrives after
 * its loan has ended gets none.
 */
export function* lendTuples(requests: readonly LoanRequest[]): Operation<Announced<Lending[]>> {
  const batch = batchOf(requests.map(({ loan }) => loan));
  const results = q<{ loan: string; body: string | null; deliveries: number | null; hasEnded: number }>`
    select r.loan, (select body from watchbill.tuples t where ${isLentAs(q`r.loan`)} for update) as body,
      (select deliveries from watchbill.tuples t where ${isLentAs(q`r.loan`)}) as deliveries,
      ${hasEnded(q`r.loan`)} as has_ended from ${batch} r`;
  const rowsOf = yield* atomicallyByQuery([
    // An earlier try may still be committing. Unseen, it would leave two tuples under one loan, and an ack removes both.
    byDialect({ postgres: q`select count(*) from ${batch} r, lateral (${advisoryLock(q`r.loan`)}) locked` }),
    ...requests.map(lendOldest),
    // Its lock is a write, so that a repeat too waits for a synchronous standby.
    results,
  ]);
  const byLoan = new Map(rowsOf(results).map((row) => [row.loan, row]));
  const result = requests.map(({ loan }) => ({
    body: byLoan.get(loan)?.body ?? undefined,
    deliveries: byLoan.get(loan)?.deliveries ?? undefined,
    hasEnded: byLoan.get(loan)?.hasEnded === 1,
  }));
  return { result, hints: [] };
}

function lendOldest({ loan, pattern, term }: LoanRequest): Query {
  const [terms, isAllowed] =
    "owner" in term
      ? [q`owner = ${term.owner}`, holdsLease(term.owner)]
      : [q`loan_until = ${NOW} + ${term.holdMs}`, q`true`];
  const oldest = q`
    select seq from (${oldestMatches(pattern, { limit: 1, lock: true })}) matching
    where not ${hasAny(q`from watchbill.tuples t where ${isLentAs(loan)}`)} and not ${hasEnded(loan)}`;
  return q`
    update watchbill.tuples set loan = ${loan}, deliveries = deliveries + 1, ${terms}
    where seq ${isIn(oldest)} and ${isAllowed}`;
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
