/** A caller's own open transaction. */
export type CallerTransaction = unknown;
