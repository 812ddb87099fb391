import type { Ddl } from "./ddl.js";

export function streams(_ddl: Ddl): string[] {
  return [];
}
