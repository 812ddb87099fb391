import type { Context } from "./register.js";
import type { RunLog } from "./run.js";

/** What a batch's handler gets beside its inputs. */
export interface BatchRun {
  /** The id of each input's task. */
  readonly ids: readonly string[];
  /** Aborts when none of the tasks is this call's any more, as after a timeout or a takeover. */
  readonly signal: AbortSignal;
  readonly context: Context;
  readonly log: RunLog;
}

/** It returns nothing, or one result for each input. An `Error` among the results fails that task alone. */
export type BatchHandler<Input, Result> = (
  inputs: Input[],
  run: BatchRun,
) => BatchResults<Result> | PromiseLike<BatchResults<Result>>;

type BatchResults<Result> = readonly (Result | Error)[] | (undefined extends Result ? void : never);
