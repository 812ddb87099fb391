import type { StoreAccess } from "../store/access.js";

export type Messaging = object;

export function createMessaging(_access: StoreAccess): Messaging {
  return {};
}
