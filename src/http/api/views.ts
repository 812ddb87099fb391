import { inspect } from "node:util";
import { decodeValue } from "../../base/values.js";
import type { Fleet, TaskDetail, TaskRow, TupleRow } from "../../store/contract.js";
import type { ErrorData } from "../../definitions/error-data.js";
import { toScheduleSummary } from "../../client/schedules/schedule-info.js";
import { toInfo, toSummary } from "../../client/task-info.js";
import type { FleetView, TaskLine, TaskView, TupleList } from "./types.js";
import type { GossipMember } from "../../monitoring/gossip-members.js";

// The store's rows as the dashboard gets them, with everything that users supplied cut to a size that a page can show.

const LENGTHS = { value: 50_000, line: 300 } as const;
const TIMELINE_ENTRIES = 500;
/** A step's result is loaded this far. One that fits is decoded, and a longer one is shown as it is stored. */
export const STEP_PREVIEW_LENGTH = 4096;
export const CHILDREN_SHOWN = 25;

const cut = (text: string, length: number): string => (text.length > length ? `${text.slice(0, length)}…` : text);

/** Formats a value with `inspect`, because JSON would lose a Date, a BigInt or a Map. */
function show(value: unknown): string {
  const limits = { depth: 20, maxArrayLength: 500, maxStringLength: LENGTHS.value };
  return cut(inspect(value, { ...limits, breakLength: 42 }), LENGTHS.value);
}

function showInLine(encoded: string): string {
  return cut(inspect(decodeValue(encoded), { depth: 4, breakLength: Infinity, compact: true }), LENGTHS.line);
}

const showPreview = (preview: string): string =>
  preview.length < STEP_PREVIEW_LENGTH ? showInLine(preview) : cut(preview, LENGTHS.line);

export function toLine(row: TaskRow): TaskLine {
  const { id, name, state, step, key, attempts, error } = toSummary(row);
  const { createdAt, runAt, startedAt, endedAt } = row;
  const reason = error && cut(`${error.name}: ${error.message}`, LENGTHS.line);
  return { id, name, state, step, key, attempts, error: reason, createdAt, runAt, startedAt, endedAt };
}

/** An error's own fields may hold what JSON cannot, so they are shown as text. */
function toErrorView({ name, message, code, stack, step, cause, ...fields }: ErrorData): ErrorData {
  const shown = Object.entries(fields).map(([field, value]) => [field, show(value)]);
  return { ...Object.fromEntries(shown), name, message, code, stack, step, cause: cause && toErrorView(cause) };
}

export function toTaskView(detail: TaskDetail, children: readonly TaskRow[]): TaskView {
  const { priority, version, crashes, node, parentId, blockedBy, error, history, ...info } = toInfo(detail);
  const results = new Map(detail.steps.map(({ name, value }) => [name, value]));
  const shown = (value: unknown): string | undefined => (value === undefined ? undefined : show(value));
  return {
    ...toLine(detail.task),
    priority,
    version,
    crashes,
    node,
    parentId,
    blockedBy,
    error: error && toErrorView(error),
    values: {
      input: show(info.input),
      result: shown(info.result),
      progress: shown(info.progress),
      meta: shown(info.meta),
    },
    timeline: history.slice(-TIMELINE_ENTRIES).map((entry) => {
      const result = entry.kind === "step" ? results.get(entry.step as string) : undefined;
      const value = result ? showPreview(result) : undefined;
      return {
        ...entry,
        error: entry.error && toErrorView(entry.error),
        at: entry.at.getTime(),
        value: value === "undefined" ? undefined : value,
      };
    }),
    omitted: Math.max(0, history.length - TIMELINE_ENTRIES),
    children: children.slice(0, CHILDREN_SHOWN).map(toLine),
    hasMoreChildren: children.length > CHILDREN_SHOWN,
  };
}

export function toFleetView(fleet: Fleet, gossipMembers: readonly GossipMember[]): FleetView {
  const { now, singletons, evictions } = fleet;
  return {
    now,
    singletons,
    evictions,
    nodes: fleet.nodes.map(({ serves, machine: _, ...node }) => ({
      ...node,
      serves: serves.map(({ name }) => name),
      gossip: gossipMembers.find(({ name }) => name === node.id),
    })),
    schedules: fleet.schedules.map((row) => {
      const { id, name, cron, timeZone, source, paused, skipped, error, lastRun } = toScheduleSummary(row);
      const last = lastRun && { ...lastRun, at: lastRun.at.getTime(), endedAt: lastRun.endedAt?.getTime() };
      return { id, name, pattern: cron, timeZone, source, paused, skipped, error, nextAt: row.nextAt, last };
    }),
    hasMoreSchedules: fleet.hasMoreSchedules,
  };
}

export function toTupleView({ body, bytes, isOnLoan, ...row }: TupleRow): TupleList["tuples"][number] {
  return { ...row, text: body === null ? `(${bytes} bytes)` : showInLine(body), isOnLoan: isOnLoan === 1 };
}
