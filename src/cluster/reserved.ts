export const RESERVED_PREFIX = "watchbill:";

/** Whether a topic or a state key is the product's own. */
export const isReserved = (name: string): boolean => name.startsWith(RESERVED_PREFIX);
