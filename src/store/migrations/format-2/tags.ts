import type { Ddl } from "./ddl.js";

export function tags(_ddl: Ddl): string[] {
  return [];
}
