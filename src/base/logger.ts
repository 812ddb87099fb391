export type LogLevel = "debug" | "info" | "warn" | "error";

/** The part of pino's logger that Watchbill uses. `console` fits too. */
export type Logger = Record<LogLevel, (fields: object, message: string) => void>;

export function loggerFrom(write: (level: LogLevel, fields: object, message: string) => void): Logger {
  return {
    debug: (fields, message) => write("debug", fields, message),
    info: (fields, message) => write("info", fields, message),
    warn: (fields, message) => write("warn", fields, message),
    error: (fields, message) => write("error", fields, message),
  };
}

export const silentLogger: Logger = loggerFrom(() => {});

/** JSON lines on standard error, from `WATCHBILL_LOG` (default `warn`) up. */
export async function defaultLogger(): Promise<Logger> {
  const { pino, destination } = await import("pino");
  // Synchronous, so that the last lines before a crash are not lost and no handle stays open.
  const stream = destination({ fd: 2, sync: true });
  const logger: Logger = pino({ name: "watchbill", level: process.env.WATCHBILL_LOG ?? "warn" }, stream);
  return logger;
}
