import type { StepRecord, StoredStep, TupleKeys } from "./tasks.js";

/** Tuple spaces. */
export interface SpaceStore {
  writeTuple(tuple: NewTuple): Promise<void>;
  /** The same inside a caller's transaction. It is synchronous if `tx` is a better-sqlite3 database. */
  writeTupleInside(tx: unknown, tuple: NewTuple): void | Promise<void>;
  /** The oldest available tuples that match. */
  findTuples(pattern: TupleKeys, search: TupleSearch): Promise<FoundTuple[]>;
  /** Records the oldest match as a step's value. Gives undefined if there is none. */
  recordTuple(record: StepRecord, wait: TupleWait): Promise<StoredStep | undefined>;
  /** Lends the oldest match. */
  lendTuple(request: LoanRequest): Promise<Lending>;
  /** Removes the lent tuple. Gives false if the loan had ended. */
  acknowledgeLoan(loan: string): Promise<boolean>;
  /** Returns the lent tuple, which stays hidden for `delayMs` more. It does nothing if the loan had ended. */
  releaseLoan(loan: string, delayMs?: number): Promise<void>;
  /** Makes a loan that has a time limit last at least `holdMs` from now. Gives false if the loan had ended. */
  renewLoan(loan: string, holdMs: number): Promise<boolean>;
  /** Puts the events that have been committed in order, and gives the last position. */
  endOfTupleEvents(): Promise<number>;
  readTupleEvents(pattern: TupleKeys, after: number): Promise<TupleEventPage>;
}

export interface NewTuple {
  /** Chosen before the first try, so that a repeat writes no second tuple. */
  readonly id: string;
  readonly space: string;
  readonly keys: TupleKeys;
  readonly body: string;
  readonly ttlMs: number | undefined;
  readonly replace: TupleKeys | undefined;
}

export interface TupleSearch {
  readonly limit: number;
  readonly writtenBy?: number | null | undefined;
  /** Goes on from an earlier search. */
  readonly afterSeq?: number | undefined;
}

export interface FoundTuple {
  readonly seq: number;
  readonly body: string;
  readonly writtenAt: number;
}

export interface TupleWait {
  readonly pattern: TupleKeys;
  readonly take: boolean;
  /** A tuple that came after the timeout does not count, however late the task looks. */
  readonly deadline: number | null;
  /** Where a schema has chosen the tuples that may be recorded: the step's value for each, by its `seq`. */
  readonly values?: ReadonlyMap<number, string> | undefined;
  /** The oldest match when the task last looked, with the step's value for it. Recording that needs no search. */
  readonly found?: { readonly seq: number; readonly value: string } | undefined;
}

export interface LoanRequest {
  /** Chosen before the first try. It is also the loan's fence: it is cleared from a tuple that is returned. */
  readonly loan: string;
  readonly pattern: TupleKeys;
  readonly term: { readonly owner: string } | { readonly holdMs: number };
}

export interface Lending {
  /** Undefined if no tuple was lent. */
  readonly body: string | undefined;
  /** How many times the tuple has been lent, this loan included. Undefined if none was lent. */
  readonly deliveries: number | undefined;
  /** An earlier try borrowed a tuple, and that loan has ended. Its id can borrow no other. */
  readonly hasEnded: boolean;
}

export type TupleEventKind = "write" | "take" | "return" | "expire";

export interface TupleEventPage {
  readonly events: readonly { readonly kind: TupleEventKind; readonly body: string }[];
  readonly position: number;
  /** Events after the given position were trimmed before they were read. */
  readonly gap: boolean;
  /** Some events have yet to be put in order. */
  readonly unordered: boolean;
}
