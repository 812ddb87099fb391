import type { Ddl } from "./ddl.js";

export function messages(_ddl: Ddl): string[] {
  return [];
}
