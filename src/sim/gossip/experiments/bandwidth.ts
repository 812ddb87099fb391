import { PROFILES } from "../../../cluster/protocols/profiles.js";
import { Scuttlebutt } from "../../../cluster/protocols/state/scuttlebutt.js";
import { type Experiment, measure, median, seconds, series, times } from "../report.js";
import { ProtocolHarness, wireBytes } from "../protocol-harness.js";
import { SwimHarness } from "../swim-harness.js";

interface Subject {
  readonly harness: ProtocolHarness;
  /**
   * Changes a random member, and returns a function that checks whether all members have that change or a later one.
   */
  readonly change: () => () => boolean;
}

const RATES = [0, 0.1, 0.3, 1, 3, 10, 30, 100];
const WARM_UP_MS = 20_000;
const MEASURED_MS = 60_000;
const STEP_MS = 100;
const TRACKED_CHANGES = 30;
/** Sized so that a state entry, with its key and version, is about as long as a rumour. */
const VALUE = "x".repeat(14);

function piggybacking(seed: number, members: number): Subject {
  const harness = new SwimHarness(seed, members, PROFILES.lan.swim);
  const change = () => {
    const reached = harness.startRumour();
    return () => reached() === 1;
  };
  return { harness, change };
}

function antiEntropy(seed: number, members: number): Subject {
  const harness = new ProtocolHarness(seed);
  const peers = times(members, () => harness.identity());
  const nodes = peers.map((self) => {
    const runner = harness.addMember(self);
    const machine = new Scuttlebutt(self, PROFILES.lan.scuttlebutt);
    return { self, runner, machine, turn: runner.attach("scuttlebutt", machine, () => {}) };
  });
  for (const { self, runner, machine, turn } of nodes) {
    for (const peer of peers) if (peer !== self) runner.run(() => machine.track(peer, turn));
  }
  let changes = 0;
  const change = () => {
    const { self, runner, machine, turn } = harness.pickOne(nodes);
    runner.run(() => machine.set("key", `${VALUE}${changes++}`, turn));
    const versionAt = (node: Scuttlebutt): number => node.replica(self.id)?.maxVersion ?? 0;
    const version = versionAt(machine);
    return () => nodes.every((node) => versionAt(node.machine) >= version);
  };
  return { harness, change };
}

function costOf({ harness, change }: Subject, members: number, changesPerSecond: number) {
  const spreadsMs: number[] = [];
  const tracked = new Map<() => boolean, number>();
  const trackedShare = TRACKED_CHANGES / ((changesPerSecond * MEASURED_MS) / 1000);
  let bytes = 0;
  let changesDue = 0;
  // Keep making changes after the measured minute, until the tracked ones have reached every member.
  for (let nowMs = -WARM_UP_MS; nowMs < MEASURED_MS || tracked.size > 0; nowMs += STEP_MS) {
    const isMeasured = nowMs >= 0 && nowMs < MEASURED_MS;
    harness.onSend = isMeasured ? (sent) => (bytes += wireBytes(sent)) : undefined;
    for (changesDue += (changesPerSecond * STEP_MS) / 1000; changesDue >= 1; changesDue--) {
      const hasSpread = change();
      if (isMeasured && harness.random() < trackedShare) tracked.set(hasSpread, nowMs);
    }
    harness.run(STEP_MS);
    for (const [hasSpread, sinceMs] of tracked) {
      if (hasSpread() && tracked.delete(hasSpread)) spreadsMs.push(nowMs + STEP_MS - sinceMs);
    }
  }
  return {
    bytes: Math.round(bytes / members / (MEASURED_MS / 1000)),
    spread: spreadsMs.length > 0 ? seconds(median(spreadsMs)) : "-",
  };
}

export const bandwidth: Experiment = {
  question: "Which costs less bandwidth as the rate of change grows, piggybacking or anti-entropy?",
  limits: { members: 500 },
  run(options) {
    const { seed, members = 100 } = options;
    const rows = measure(RATES, options, (rate) => {
      const rumours = costOf(piggybacking(seed, members), members, rate);
      const digests = costOf(antiEntropy(seed, members), members, rate);
      return {
        "Changes per second": rate,
        "Piggybacking, B/s": rumours.bytes,
        "Anti-entropy, B/s": digests.bytes,
        "Piggybacking, s to all": rumours.spread,
        "Anti-entropy, s to all": digests.spread,
      };
    });
    const chart = {
      name: "bandwidth",
      title: `Bytes sent by each of ${members} members`,
      x: { label: "Changes per second in the whole fleet", isLog: true },
      y: { label: "Bytes per second", isLog: true },
      series: [
        series("Piggybacking (SWIM)", rows, "Changes per second", "Piggybacking, B/s"),
        series("Anti-entropy (Scuttlebutt)", rows, "Changes per second", "Anti-entropy, B/s"),
      ],
    };
    return { rows, charts: [chart], failures: [] };
  },
};
