import type { SpaceStore } from "../contract.js";
import { CLIENT_READ, CLIENT_WRITE, type Database } from "../database.js";
import { type Runner, withoutHints } from "../commit/runner.js";
import { acknowledgeLoan, lendTuple, releaseLoan } from "./loans.js";
import { endOfTupleEvents, readTupleEvents } from "./tuple-events.js";
import { findTuples } from "./tuple-index.js";
import { recordTuple, writeTuple } from "./tuples.js";

/** A search for more tuples than this goes alone, so that a group's reply stays small. */
const MAX_GROUPED_TUPLES = 32;

export function spaceStore(database: Database, runner: Runner): SpaceStore {
  const write = runner.groupCommit("client");
  const record = runner.groupCommit("engine");
  const read = runner.groupRead(CLIENT_READ);
  return {
    writeTuple: (tuple) => write(() => writeTuple(tuple), tuple.body.length),
    writeTupleInside: (tx, tuple) => runner.writeInside(tx, () => writeTuple(tuple)),
    findTuples(pattern, search) {
      const find = () => findTuples(pattern, search);
      return search.limit > MAX_GROUPED_TUPLES ? database.run(find, CLIENT_READ) : read(find);
    },
    recordTuple: (step, wait) => record(() => recordTuple(step, wait)),
    lendTuple: (request) => write(() => withoutHints(lendTuple(request))),
    acknowledgeLoan: (loan) => write(() => acknowledgeLoan(loan)),
    releaseLoan: (loan) => write(() => releaseLoan(loan)),
    endOfTupleEvents: () => database.run(endOfTupleEvents, CLIENT_WRITE),
    readTupleEvents: (pattern, after) => database.run(() => readTupleEvents(pattern, after), CLIENT_READ),
  };
}
