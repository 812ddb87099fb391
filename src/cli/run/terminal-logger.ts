import { realClock } from "../../base/clock.js";
import { type Logger, type LogLevel, loggerFrom } from "../../base/logger.js";
import { shorten } from "../../base/shorten.js";
import { note } from "../output/print.js";
import { paint, type Style, safe, showValue, timeOfDay } from "../output/text.js";

const STYLES: Record<LogLevel, Style> = { debug: "dim", info: "cyan", warn: "yellow", error: "red" };

/** Lines for a person to read, in place of the library's JSON. */
export function terminalLogger(worker: string): Logger {
  return loggerFrom((level, fields, message) => {
    // As with the default logger, the library logs from `warn` up, and handlers from `info` up.
    const isHandlers = "task" in fields || "singleton" in fields;
    if (level === "debug" || (level === "info" && !isHandlers)) return;
    const facts = Object.entries(fields)
      .filter(([, value]) => value !== undefined)
      .map(([name, value]) => `${paint("dim", `${safe(name)}=`)}${shorten(showField(value), 200)}`);
    const time = paint("dim", timeOfDay(realClock.wallNow()));
    note([time, worker, paint(STYLES[level], safe(message ?? "")), ...facts].join(" "));
  });
}

function showField(value: unknown): string {
  if (typeof value === "string" && /^\S+$/.test(value)) return safe(value);
  return showValue(value instanceof Error ? value.message : value);
}
