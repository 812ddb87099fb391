import type { Ddl } from "./ddl.js";

export function schedules(_ddl: Ddl): string[] {
  return [];
}
