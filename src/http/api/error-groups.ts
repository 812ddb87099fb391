import { createHash } from "node:crypto";
import { decodeStored } from "../../base/values.js";
import type { ErrorData } from "../../definitions/error-data.js";
import type { TaskRow } from "../../store/contract.js";
import type { ErrorGroup } from "./types.js";
import { errorLine } from "./values.js";

// Dead tasks are grouped by their name, the step that failed, and their error.

/** A word with a digit in it is usually an id, which would give each task a group of its own. */
const WORD = /[\w-]+/g;
/** A status code is no id: a 404 and a 503 call for different repairs. */
const STATUS = /(?:^|\b(?:status|http|code|error|returned|answered|responded with)\W{1,3})([1-5]\d\d)\b/i;

const errorOf = (row: TaskRow) => decodeStored(row.error) as ErrorData | undefined;

function idOf(taskName: string, error: ErrorData | undefined): string {
  const { step, name, code, message = "" } = error ?? {};
  const shape = message.replace(WORD, (word) => (/\d/.test(word) ? "#" : word));
  const facts = [taskName, step, name, code, shape, STATUS.exec(message)?.[1]];
  return createHash("sha256").update(JSON.stringify(facts)).digest("base64url").slice(0, 16);
}

export const groupIdOf = (row: TaskRow): string => idOf(row.name, errorOf(row));

/** The rows must come with the latest death first. The groups then do too. */
export function groupByError(rows: readonly TaskRow[]): ErrorGroup[] {
  const groups = new Map<string, ErrorGroup>();
  for (const row of rows) {
    const error = errorOf(row);
    const [id, line, at] = [idOf(row.name, error), error ? errorLine(error) : "", row.endedAt ?? 0];
    const known = groups.get(id);
    const group = known
      ? { ...known, tasks: known.tasks + 1, firstAt: at, varies: known.varies || known.error !== line }
      : { id, name: row.name, step: error?.step, error: line, varies: false, tasks: 1, firstAt: at, lastAt: at };
    groups.set(id, group);
  }
  return [...groups.values()];
}
