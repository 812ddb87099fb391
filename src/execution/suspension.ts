import type { Suspension } from "../store/contract.js";
import type { StepCall } from "./step-call.js";
import { isPause, type Pause, type Wait } from "./steps/step.js";

export interface SuspensionPlan {
  readonly suspension: Suspension;
  /** Whether an event that the task waits for is expected within moments. */
  readonly endsSoon: boolean;
  /**
   * Whether the store must wake the task if this node ends. The handler may still be awaiting a promise of its own, and
   * only this node would see it go on.
   */
  readonly needsRecheck: boolean;
}

const retryOf = (block: Pause | Wait): Pause["retry"] => (isPause(block) ? block.retry : undefined);

/** What a task would wait for if it were suspended now. There is no plan unless the handler awaits a blocked step. */
export function planSuspension(
  blocked: ReadonlyMap<StepCall, Pause | Wait>,
  outcomesDelivered: number,
): SuspensionPlan | undefined {
  const all = Array.from(blocked, ([call, block]) => ({ call, block, isAwaited: call.promise.isAwaited }));
  const awaited = all.filter(({ isAwaited }) => isAwaited);
  if (awaited.length === 0) return undefined;
  // A step that is backing off is tried again whether or not the handler awaits it yet.
  const wakers = all.filter(({ block, isAwaited }) => isAwaited || isPause(block));
  const latest = awaited.reduce((best, each) => (each.call.awaitedAfter > best.call.awaitedAfter ? each : best));
  const shown =
    wakers.find(({ block }) => retryOf(block)?.error) ?? wakers.find(({ block }) => retryOf(block)) ?? latest;
  const wakeAt = wakers.reduce(
    (earliest, { block }) => Math.min(earliest, (isPause(block) ? block.until : block.deadline) ?? Infinity),
    Infinity,
  );
  const targets = wakers.flatMap(({ block }) => (isPause(block) ? [] : (block.target?.() ?? [])));
  return {
    suspension: {
      step: shown.call.name,
      retry: retryOf(shown.block),
      wakeAt: wakeAt === Infinity ? undefined : wakeAt,
      targets,
    },
    endsSoon: awaited.some(({ block }) => !isPause(block) && block.endsSoon?.()),
    // A plain `await run.sleep()` is common and ends by itself, so it is spared the cost of a recheck.
    needsRecheck:
      // The tuple or the child may depend on a step that the handler has yet to reach.
      targets.length > 0 ||
      // The handler may have moved on since its last outcome.
      latest.call.awaitedAfter < outcomesDelivered ||
      // The timer may be in a race with the handler's own work.
      awaited.some(({ call }) => call.promise.combinedBy.length > 0),
  };
}
