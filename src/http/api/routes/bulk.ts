import { choice, invalidOption, wholeNumber } from "../../../base/options.js";
import { randomNonce } from "../../../base/random.js";
import { changeTasks, untilComplete } from "../../../client/bulk.js";
import { ACTION_STATES } from "../../../client/wording.js";
import { TASK_STATES } from "../../../store/contract.js";
import type { DashboardSource } from "../../source.js";
import { groupByError } from "../error-groups.js";
import { type Params, readNumber, writeCursor } from "../params.js";
import type { Router } from "../router.js";
import { searchTasks } from "../search.js";
import type { Selection } from "../types.js";

// A bulk action has two phases. The page first collects the `seq` of each matching task, and shows their number. Once that
// is confirmed it sends them back in batches. So the action reaches the tasks that were counted, and no others.

/** Keeps each request short. */
const MAX_BATCH = 200;

export function bulkRoutes(router: Router, { monitor }: DashboardSource): void {
  const { access } = monitor;
  const { store, calls } = access;

  router.read("/select", async (params): Promise<Selection> => {
    // Without a bound, the count of a growing queue might never end.
    const beforeSeq = readNumber("beforeSeq", params.beforeSeq) ?? (await store.readNextSeq());
    const { tasks, next } = await searchTasks(monitor, { ...params, beforeSeq: String(beforeSeq) });
    const seqs = tasks.map(({ seq }) => seq);
    return {
      seqs,
      group: params.group === undefined ? undefined : groupByError(tasks)[0],
      beforeSeq,
      cursor: next && writeCursor(next),
      batchSize: MAX_BATCH,
      nonce: randomNonce(access.random),
    };
  });

  for (const action of ["retry", "cancel"] as const) {
    router.act(`/${action}-many`, async (params, body) => {
      const state = choice("state", params.state, ACTION_STATES[action]);
      const [seqs, nonce] = [readSeqs(body), readNonce(params)];
      const tasks = await calls.briefly(() => store.identifyTasks(seqs));
      const ids = tasks.filter((task) => task.state === state).map(({ id }) => id);
      return { changed: ids.length === 0 ? 0 : await changeTasks(access, action, ids, nonce) };
    });
  }

  router.act("/delete-many", async (params, body) => {
    const state = params.state === undefined ? undefined : choice("state", params.state, TASK_STATES);
    const request = { seqs: readSeqs(body), nonce: readNonce(params), state };
    return { changed: await untilComplete(access, () => store.delete(request)) };
  });
}

/** All batches share the nonce. That is how a later retry of a parent knows which children were cancelled with it. */
const readNonce = ({ nonce }: Params): number => wholeNumber("nonce", Number(nonce), -(2 ** 31));

function readSeqs(body: string): number[] {
  const seqs = body.split(",");
  if (seqs.length <= MAX_BATCH && seqs.every((seq) => /^\d{1,15}$/.test(seq))) return seqs.map(Number);
  throw invalidOption(
    "seqs",
    body.slice(0, 100),
    `1 to ${MAX_BATCH} numbers from \`select\`, with commas between them`,
  );
}
