import type { Traffic } from "./contract.js";

export const noTraffic = (): Traffic => ({
  sentMessages: 0,
  sentBytes: 0,
  receivedMessages: 0,
  receivedBytes: 0,
  dropped: { malformed: 0, foreign: 0, oversized: 0, replayed: 0, misaddressed: 0, overflow: 0 },
});
