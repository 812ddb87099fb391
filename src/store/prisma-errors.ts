interface PrismaError extends Error {
  meta?: { driverAdapterError?: { cause?: { originalCode?: string; originalMessage?: string } } };
}

/**
 * Rebuilds the database's error from one of Prisma's, which keeps only its code and message. `severity` and `routine`
 * mark it as the server's own, as they do in an error of `pg`.
 */
export function driverErrorBehind(error: unknown): (Error & { code: string }) | undefined {
  const { originalCode: code, originalMessage } = (error as PrismaError | null)?.meta?.driverAdapterError?.cause ?? {};
  if (code === undefined) return undefined;
  return Object.assign(new Error(originalMessage, { cause: error }), { code, severity: "ERROR", routine: "unknown" });
}
