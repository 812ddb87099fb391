export const STATE_KEY = "watchbill:node";

/** What a node tells the others of itself by gossip, under `STATE_KEY`. */
export interface NodeState {
  readonly version: string;
  /** The task names that it serves, cut short to fit the gossip state. */
  readonly tasks: readonly string[];
  readonly running: number;
  readonly slots: number;
  readonly loopDelayMs: number;
  /** Present while its heartbeats fail or go unanswered. */
  readonly isCutOff?: true;
}
