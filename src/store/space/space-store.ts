import type { Runner } from "../commit/runner.js";
import type { SpaceStore } from "../contract.js";
import { CLIENT_READ, CLIENT_WRITE, type Database } from "../database.js";
import { acknowledgeLoans, lendTuples, releaseLoan, renewLoan } from "./loans.js";
import { recordFound, recordTuple } from "./record-tuples.js";
import { endOfTupleEvents, readTupleEvents } from "./tuple-events.js";
import { findOldest, findTuples, type Search } from "./tuple-index.js";
import { writeTuple, writeTuples } from "./tuples.js";

/** A search for more tuples than this goes alone, so that a group's reply stays small. */
const MAX_GROUPED_TUPLES = 32;

export function spaceStore(database: Database, runner: Runner): SpaceStore {
  const write = runner.groupCommit("client");
  const record = runner.groupCommit("engine");
  const read = runner.groupRead(CLIENT_READ);
  const merged = {
    write: runner.mergedWriteOrNothing(writeTuples, "client"),
    record: runner.mergedWriteOrNothing(recordFound, "engine"),
    find: runner.mergedRead((searches: readonly Search[]) => findOldest(searches), CLIENT_READ),
  };
  return {
    async writeTuple(tuple) {
      const bytes = tuple.body.length;
      if (tuple.replace || !(await merged.write(tuple, bytes))) await write(() => writeTuple(tuple), bytes);
    },
    writeTupleInside: (tx, tuple) => runner.writeInside(tx, () => writeTuple(tuple)),
    async findTuples(pattern, search) {
      if (search.limit === 1 && search.afterSeq === undefined) {
        const oldest = await merged.find({ pattern, writtenBy: search.writtenBy });
        return oldest ? [oldest] : [];
      }
      const find = () => findTuples(pattern, search);
      return search.limit > MAX_GROUPED_TUPLES ? database.run(find, CLIENT_READ) : read(find);
    },
    async recordTuple(step, wait) {
      const { found, take: takes } = wait;
      const stored =
        found &&
        (await merged.record({ record: { ...step, value: found.value }, tuple: found.seq, takes }, found.value.length));
      return stored ?? record(() => recordTuple(step, wait));
    },
    lendTuple: runner.mergedWrite(lendTuples, "client"),
    acknowledgeLoan: runner.mergedWrite(acknowledgeLoans, "client"),
    releaseLoan: (loan, delayMs) => write(() => releaseLoan(loan, delayMs)),
    renewLoan: (loan, holdMs) => write(() => renewLoan(loan, holdMs)),
    endOfTupleEvents: () => database.run(endOfTupleEvents, CLIENT_WRITE),
    readTupleEvents: (pattern, after) => database.run(() => readTupleEvents(pattern, after), CLIENT_READ),
  };
}
