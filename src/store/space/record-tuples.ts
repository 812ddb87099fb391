import type { StepRecord, StoredStep, TupleWait } from "../contract.js";
import { type Announced, CHANGED } from "../hints.js";
import { asStored, readFinalStep, recordOrAbort } from "../queue/steps.js";
import { table } from "../sql/batch.js";
import { hasAny, isIn } from "../sql/fragments.js";
import { atomically, atomicallyByQuery } from "../sql/operation.js";
import { type Operation, q } from "../sql/query.js";
import { logTupleEvents } from "./tuple-events.js";
import { IS_AVAILABLE, oldestMatches } from "./tuple-index.js";
import { deleteTuples, isMarked, markTuples } from "./tuples.js";

export interface FoundForStep {
  /** It has the value to record. */
  readonly record: StepRecord;
  readonly tuple: number;
  readonly takes: boolean;
}

/** Records the tuples that many steps have found, with the statements of one. It gives undefined where the tuple is gone. */
export function* recordFound(all: readonly FoundForStep[]): Operation<Announced<(StoredStep | undefined)[]>> {
  // Of the steps that would take the same tuple, the first gets it.
  const taken = new Set<number>();
  const steps = all.filter(({ tuple, takes }) => !takes || (!taken.has(tuple) && taken.add(tuple)));
  const mark = `taken ${[...taken][0]}`;
  const unlocked = q`select seq from watchbill.tuples t where seq ${isIn([...taken])} and ${IS_AVAILABLE} for update skip locked`;
  const isThere = q`(
    select case when r.takes = 1 then t.mark || '' = ${mark} else ${IS_AVAILABLE} end from watchbill.tuples t where t.seq = r.tuple)`;
  const [, recorded] = yield* atomically([
    taken.size > 0 && markTuples(mark, unlocked),
    ...recordOrAbort<{ task: number; name: string }>(
      steps.map(({ record }) => record),
      {
        condition: isThere,
        details: { rows: steps.map(({ tuple, takes }) => ({ tuple, takes })), columns: { tuple: "int", takes: "int" } },
        returning: q`returning task, name`,
      },
    ),
    ...(taken.size > 0 ? [logTupleEvents("take", isMarked(mark)), ...deleteTuples(isMarked(mark))] : []),
  ]);
  const stored = new Set(recorded.map(({ task, name }) => `${task} ${name}`));
  return {
    result: all.map(({ record }) => (stored.has(`${record.task.seq} ${record.name}`) ? asStored(record) : undefined)),
    hints: taken.size > 0 ? [CHANGED] : [],
  };
}

/** Records the oldest match as the step's value, and takes it in the same transaction if asked to. */
export function* recordTuple(record: StepRecord, wait: TupleWait): Operation<Announced<StoredStep | undefined>> {
  const { task, name } = record;
  const search = { limit: 1, lock: wait.take, writtenBy: wait.deadline, among: wait.values && [...wait.values.keys()] };
  const recorded = readFinalStep(task, name);
  const oldest = q`
    select seq from (${oldestMatches(wait.pattern, search)}) matching where (${readFinalStep(task, name, q`1`)}) is null`;
  const mark = `taken by ${task.seq} ${task.fence} ${name}`;
  const chosen = q`from watchbill.tuples t where ${wait.take ? isMarked(mark) : q`t.seq ${isIn(oldest)}`}`;
  const values = Array.from(wait.values ?? [], ([seq, value]) => ({ seq, value }));
  const value = wait.values
    ? q`(select v.value from ${table(values, { seq: "int", value: "text" })} v where v.seq = t.seq)`
    : q`t.body`;
  const rowsOf = yield* atomicallyByQuery([
    wait.take && markTuples(mark, oldest),
    ...recordOrAbort([record], { condition: hasAny(chosen), value: q`(select ${value} ${chosen})` }),
    ...(wait.take ? [logTupleEvents("take", isMarked(mark)), ...deleteTuples(isMarked(mark))] : []),
    recorded,
  ]);
  const [step] = rowsOf(recorded);
  return { result: step, hints: step && wait.take ? [CHANGED] : [] };
}
