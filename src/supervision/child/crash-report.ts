// Carries a child's uncaught error to its supervisor, through the structured clone.
import { types } from "node:util";
import { messageOf } from "../../base/message-of.js";
import { readProperty } from "../../base/read-property.js";
import type { CrashReport } from "./protocol.js";

export function reportCrash(error: unknown, send: (report: CrashReport) => void): void {
  const [name, code] = ["name", "code"].map((key) => textOrNumber(readProperty(error, key)));
  const sendAs = (clone: unknown): void => send({ "watchbill.control": "error", error: clone, name, code });
  // An error that only inherits from `Error`, such as a module loader's, is cloned without its message. So is a DOMException,
  // although newer versions of Node count it as native.
  const losesMessage = error instanceof DOMException || (error instanceof Error && !types.isNativeError(error));
  if (losesMessage) return sendAs(plainCopyOf(error));
  try {
    sendAs(error);
  } catch {
    // Something in it cannot be cloned, such as a function in its `cause`.
    sendAs(plainCopyOf(error));
  }
}

/** The reported error, with the fields that the structured clone drops. */
export function errorOf({ error, name, code }: CrashReport): unknown {
  if (!(error instanceof Error)) return error;
  if (typeof name === "string" && name !== error.name) error.name = name;
  return code === undefined ? error : Object.assign(error, { code });
}

const textOrNumber = (value: unknown): unknown =>
  typeof value === "string" || typeof value === "number" ? value : undefined;

function plainCopyOf(error: unknown): Error {
  return Object.assign(new Error(messageOf(error)), { stack: error instanceof Error ? error.stack : undefined });
}
