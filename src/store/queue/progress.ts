import { type ClaimedTask, claimKey } from "../contract.js";
import { table } from "../sql/batch.js";
import { atomically } from "../sql/operation.js";
import { type Operation, q } from "../sql/query.js";
import { CLAIM_COLUMNS, claimRow, JOIN_HELD } from "./fence.js";
import { addToHistory } from "./history.js";

export function* saveProgress(reports: readonly { task: ClaimedTask; progress: string }[]): Operation<void> {
  const latest = new Map(reports.map(({ task, progress }) => [task, { ...claimRow(task), progress }]));
  const rows = [...latest.values()].sort((a, b) => a.task - b.task);
  const saved = yield* q<{ seq: number; fence: number }>`
    update watchbill.tasks as t set progress = r.progress
    from ${table(rows, { ...CLAIM_COLUMNS, progress: "text" })} r where ${JOIN_HELD} returning seq, fence`;
  const accepted = new Set(saved.map(claimKey));
  const stale = [...latest.keys()].filter((task) => !accepted.has(claimKey(task))).sort((a, b) => a.seq - b.seq);
  yield* atomically(addToHistory(stale.map((claim) => ({ claim, kind: "refused" }))));
}
