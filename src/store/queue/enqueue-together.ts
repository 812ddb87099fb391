import { groupBy } from "../../base/group-by.js";
import type { Enqueued, EnqueueRequest } from "../contract.js";
import { type Announced, CHANGED, workHints } from "../hints.js";
import { backlogOf, plainlyFits } from "../limits/capacity.js";
import { markKeysDirty } from "../limits/dirty-keys.js";
import { table } from "../sql/batch.js";
import { isIn } from "../sql/fragments.js";
import { atomically, type Optional } from "../sql/operation.js";
import { type Operation, q } from "../sql/query.js";
import { mayBeHalfWritten } from "./enqueue.js";
import { insertTasksOfEach, isTimed } from "./insert-tasks.js";

/** Whether one statement writes all of the request's tasks or none, with nothing to check first. */
export function mayGoTogether({ tasks, parent }: EnqueueRequest): boolean {
  const needsCheck = mayBeHalfWritten(tasks) || (parent !== undefined && tasks.some(({ tags }) => tags?.length));
  return tasks.length > 0 && !needsCheck && tasks.every(({ coalesce }) => coalesce === undefined);
}

/**
 * Enqueues requests of any names and parents with one statement. It leaves out, and gives undefined for, a request whose id
 * is taken or whose queue may be full. `alongside` commits with it.
 */
export function* enqueueTogether(
  requests: readonly EnqueueRequest[],
  alongside: readonly Optional[] = [],
): Operation<Announced<(Enqueued[] | undefined)[]>> {
  const backlogs = Array.from(groupBy(requests, ({ name }) => name)).flatMap(([name, group]) => {
    const maxWaiting = group[0]?.maxWaiting;
    const wanted = group.reduce((sum, { tasks }) => sum + tasks.length, 0);
    return group.every((each) => each.maxWaiting === maxWaiting) ? { queue: name, most: maxWaiting, wanted } : [];
  });
  const withRoom = q`
    select b.queue from ${table(backlogs, { queue: "text", most: "int", wanted: "int" })} b
    where ${plainlyFits(backlogOf({ name: q`b.queue`, maxWaiting: q`b.most` }), q`b.wanted`)}`;
  const [inserted] = yield* atomically([
    insertTasksOfEach(requests, q`r.name ${isIn(withRoom)}`),
    markKeysDirty(requests.flatMap(({ name, tasks }) => tasks.map(({ key }) => ({ name, key })))),
    ...alongside,
  ]);
  const seqById = new Map(inserted.map(({ id, seq }) => [id, Number(seq)]));
  // Which of two requests with one id was written is not known here. Each finds out alone, by its nonce.
  const byId = groupBy(requests, ({ tasks }) => tasks[0]?.id);
  const written = requests.flatMap((request) => {
    const seq = seqById.get(request.tasks[0]?.id ?? "");
    return seq === undefined ? [] : { name: request.name, seq, request };
  });
  const isKnown = new Set(
    written.map(({ request }) => request).filter(({ tasks }) => byId.get(tasks[0]?.id)?.length === 1),
  );
  return {
    result: requests.map((each) =>
      isKnown.has(each) ? each.tasks.map(({ id }) => ({ id, created: true })) : undefined,
    ),
    // A delayed task may now be the next that is due, which only a poll finds out.
    hints: [...workHints(written), ...(written.some(({ request }) => request.tasks.some(isTimed)) ? [CHANGED] : [])],
  };
}
