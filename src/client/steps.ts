import { checkOptions, invalidOption, label, wholeNumber } from "../base/options.js";
import { decodeStored } from "../base/values.js";
import type { ErrorData } from "../definitions/error-data.js";
import type { StoreAccess } from "../store/access.js";
import type { StepCursor, StepRow } from "../store/contract.js";
import { notFound } from "./not-found.js";
import type { StepInfo } from "./task-info.js";
import type { StepPage, StepsOptions } from "./types.js";

export async function readSteps(
  { store, calls }: StoreAccess,
  id: string,
  options: StepsOptions = {},
): Promise<StepPage> {
  label("id", id);
  checkOptions("steps", options, { limit: "value", cursor: "value" });
  const limit = wholeNumber("limit", options.limit ?? 100, 1, 1000);
  const after = options.cursor === undefined ? undefined : readCursor(options.cursor);
  const page = await calls.briefly(() => store.listSteps(id, limit, after));
  if (!page) throw notFound(id);
  return { steps: page.steps.map(toStepInfo), cursor: page.next && writeCursor(page.next) };
}

function toStepInfo({ name, kind, status, value, failures, node, at, wakeAt }: StepRow): StepInfo {
  const isOver = status === "done" || status === "failed";
  const hasFailed = status === "failed" || status === "retrying";
  return {
    name,
    kind,
    status,
    result: status === "done" ? decodeStored(value) : undefined,
    error: hasFailed ? (decodeStored(value) as ErrorData | undefined) : undefined,
    failures,
    node,
    at: new Date(at),
    wakeAt: isOver || wakeAt === null ? undefined : new Date(wakeAt),
  };
}

/** The name is encoded, so that a cursor is safe to print and to put in a URL. */
const writeCursor = ({ position, name }: StepCursor): string =>
  `${position}.${Buffer.from(name).toString("base64url")}`;

function readCursor(cursor: string): StepCursor {
  const [, position, encoded = ""] = (typeof cursor === "string" && /^(\d{1,9})\.([\w-]+)$/.exec(cursor)) || [];
  const name = Buffer.from(encoded, "base64url").toString();
  if (position === undefined || name.includes("\0"))
    throw invalidOption("cursor", cursor, "the `cursor` of the page before");
  return { position: Number(position), name };
}
