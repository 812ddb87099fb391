import type { ControlResult, DeleteRequest } from "../contract.js";
import { type Announced, workHints } from "../hints.js";
import { pruneDetails } from "../retention/details.js";
import { FORCE_WRITE } from "../sql/force-write.js";
import { isIn } from "../sql/fragments.js";
import { atomicallyByQuery, onlyRow } from "../sql/operation.js";
import { type Operation, q } from "../sql/query.js";
import { addCascades, continueCascade } from "./cascades.js";
import { deleteTasks, type KeyedTarget } from "./delete.js";

/**
 * Deletes tasks with all of their descendants. Call it again with the same request until it is complete. If the caller goes
 * away, nodes delete the descendants as they finish any cascade, and retention deletes the steps and history.
 */
export function* deleteFamilies(request: DeleteRequest): Operation<Announced<ControlResult>> {
  const { seqs, nonce, state } = request;
  const kind = request.forgetsKeys ? "erased" : "deleted";
  const targets = yield* q<KeyedTarget>`select seq, parent, name, key from watchbill.tasks where seq ${isIn(seqs)}`;
  const condition = state === undefined ? q`true` : q`t.state || '' = ${state}`;
  const change = deleteTasks(kind, targets, condition);
  const remaining = q<{ tasks: number }>`select count(*) as tasks from watchbill.tasks where seq ${isIn(seqs)}`;
  const rowsOf = yield* atomicallyByQuery([
    change.lock,
    addCascades(kind, seqs, nonce, condition),
    ...change.queries,
    // A repeat may write nothing else.
    ...FORCE_WRITE,
    remaining,
  ]);
  const descendants = yield* continueCascade(nonce);
  const hasMoreDetails = yield* pruneDetails();
  return {
    result: {
      changed: seqs.length - onlyRow(rowsOf(remaining)).tasks,
      isComplete: descendants.result && !hasMoreDetails,
    },
    hints: [...change.hints, ...workHints(rowsOf(change.readied)), ...descendants.hints],
  };
}
