import type { ElectionSettings } from "./election/election.js";
import type { HyParViewSettings } from "./broadcast/hyparview.js";
import type { LinkMonitorSettings } from "./link-monitor.js";
import type { PlumtreeSettings } from "./broadcast/plumtree.js";
import type { ScuttlebuttSettings } from "./state/scuttlebutt.js";
import type { SwimSettings } from "./swim/types.js";

export interface Profile {
  readonly swim: SwimSettings;
  readonly linkMonitor: LinkMonitorSettings;
  readonly scuttlebutt: ScuttlebuttSettings;
  readonly hyparview: HyParViewSettings;
  readonly plumtree: PlumtreeSettings;
  readonly election: Omit<ElectionSettings, "leaderBeepRounds">;
  readonly quorumLeaseMs: number;
  readonly handshakeTimeoutMs: number;
}

const lan: Profile = {
  swim: {
    probeIntervalMs: 1000,
    probeTimeoutMs: 400,
    refusalTimeoutMs: 150,
    suspicionMultiplier: 4,
    gossipIntervalMs: 200,
    gossipFanout: 3,
    pushPullIntervalMs: 30_000,
    forgetAfterMs: 30_000,
    crossZoneWeight: 0.25,
  },
  linkMonitor: { keepAliveMs: 500, missedAfterMs: 750, dropAfterMs: 3000 },
  scuttlebutt: { intervalMs: 1000, tombstoneGraceMs: 600_000 },
  hyparview: { activeSize: 5, passiveSize: 30, shuffleIntervalMs: 10_000, requestTimeoutMs: 2000 },
  plumtree: { announceAfterMs: 20, graftAfterMs: 100, fetchAfterMs: 500 },
  election: { roundMs: 500, handoverMs: 200, survivalBonus: 0.1 },
  quorumLeaseMs: 4000,
  handshakeTimeoutMs: 1500,
};

const wan: Profile = {
  swim: {
    probeIntervalMs: 5000,
    probeTimeoutMs: 2000,
    refusalTimeoutMs: 1500,
    suspicionMultiplier: 6,
    gossipIntervalMs: 500,
    gossipFanout: 4,
    pushPullIntervalMs: 60_000,
    forgetAfterMs: 60_000,
    crossZoneWeight: 0.25,
  },
  linkMonitor: { keepAliveMs: 1000, missedAfterMs: 2000, dropAfterMs: 10_000 },
  scuttlebutt: { intervalMs: 2000, tombstoneGraceMs: 600_000 },
  hyparview: { activeSize: 5, passiveSize: 30, shuffleIntervalMs: 30_000, requestTimeoutMs: 6000 },
  plumtree: { announceAfterMs: 100, graftAfterMs: 1000, fetchAfterMs: 2500 },
  election: { roundMs: 2000, handoverMs: 1000, survivalBonus: 0.1 },
  quorumLeaseMs: 16_000,
  handshakeTimeoutMs: 5000,
};

export const PROFILES = { lan, wan } as const;
