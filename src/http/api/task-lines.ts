import { decodeStored } from "../../base/values.js";
import type { ErrorData } from "../../definitions/error-data.js";
import { HISTORY_CLAIMS, type TaskRow } from "../../store/contract.js";
import type { Store } from "../../store/store.js";
import type { TaskLine } from "./types.js";
import { errorLine } from "./values.js";

export async function toLines(store: Store, rows: readonly TaskRow[]): Promise<TaskLine[]> {
  const started = rows.filter(({ fence }) => fence > 0).map(({ seq }) => seq);
  const runTimes = started.length > 0 ? await store.readRunTimes(started) : [];
  return rows.map((row) => toLine(row, runTimes.find(({ seq }) => seq === row.seq)?.runMs));
}

function toLine(row: TaskRow, ranMs: number | undefined): TaskLine {
  const { id, name, state, attempts, createdAt, runAt, startedAt, endedAt } = row;
  const error = decodeStored(row.error) as ErrorData | undefined;
  // A step is recorded when it ends or waits, so the store does not know which one a running task is in.
  const step = state === "suspended" ? row.step : state === "dead" || state === "scheduled" ? error?.step : undefined;
  return {
    id,
    name,
    state,
    step: step ?? undefined,
    lastStep: row.step ?? undefined,
    key: row.key ?? undefined,
    attempts,
    error: error && errorLine(error),
    ran: ranMs === undefined ? undefined : { ms: Math.max(0, ranMs), isPartial: row.fence > HISTORY_CLAIMS },
    createdAt,
    runAt,
    startedAt,
    endedAt,
  };
}
