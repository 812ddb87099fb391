import { createContext } from "preact";
import { useContext } from "preact/hooks";
import type { TaskState } from "../../store/contract.js";
import type { Summary } from "../api/types.js";
import type { Queue } from "../../monitoring/statistics/queue-statistics.js";
import { read } from "./api.js";
import { count } from "./format.js";

interface ReceivedSummary extends Summary {
  /** By the browser's clock. */
  readonly receivedAt: number;
}

export async function readSummary(): Promise<ReceivedSummary> {
  const summary = await read<Summary>("summary");
  return { ...summary, receivedAt: Date.now() };
}

export const SummaryContext = createContext(undefined as unknown as ReceivedSummary);
export const useSummary = (): Summary => useContext(SummaryContext);

/** The store's time. It runs on between summaries, because a list may be newer than the last of them. */
export function useNow(): number {
  const { now, receivedAt } = useContext(SummaryContext);
  return now + Date.now() - receivedAt;
}

export const STATES = ["waiting", "running", "scheduled", "suspended", "done", "dead", "cancelled"] as const;

export const sum = (queues: readonly Queue[], of: (queue: Queue) => number): number =>
  queues.reduce((total, queue) => total + of(queue), 0);

/** The queue of that name, or all queues if no name is given. */
export const named = (queues: readonly Queue[], name: string | undefined): readonly Queue[] =>
  queues.filter((queue) => queue.name === (name ?? queue.name));

export const tasksIn = (queues: readonly Queue[], state: TaskState): number =>
  sum(queues, ({ counts }) => counts[state]);

/** The formatted count, with a plus sign if counting stopped at a cap. */
export function countIn(queues: readonly Queue[], state: TaskState, format = count): string {
  return format(tasksIn(queues, state)) + (queues.some(({ capped }) => capped.includes(state)) ? "+" : "");
}
