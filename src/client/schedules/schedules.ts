import type { StoreAccess } from "../../store/access.js";
import type { Producer } from "../producer.js";

export type Schedules = Record<string, never>;

export function createSchedules(_access: StoreAccess, _producer: Producer): Schedules {
  return {};
}
