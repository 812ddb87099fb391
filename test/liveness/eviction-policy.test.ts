import fc from "fast-check";
import { expect, test } from "vitest";
import {
  EVICT_AFTER_MS,
  EvictionPolicy,
  HEARTBEAT_MS,
  QUICK_HEARTBEAT_MS,
} from "../../src/liveness/eviction-policy.js";
import { EventLoopWatchdog } from "../../src/liveness/event-loop-watchdog.js";
import { SINGLETON_GRACE_MS } from "../../src/maintenance/singleton-runner.js";

const STEP_MS = 50;
const never = () => false;

/** Runs one node that sends a heartbeat and reads the leases once a second, and returns its first eviction of one peer. */
function firstEviction({
  peerBeats = never,
  ownBeat = () => "commits",
  suspicion = () => ({ refused: false }),
  hasEnded = never,
  isCutOff = never,
  heartbeatMs = () => 1000,
  presence = () => ({}),
}: Record<string, (now: number) => never>) {
  const policy = new EvictionPolicy("me");
  let beat = 0;
  let readAt = 0;
  for (let now = 0; now <= 60_000; now += STEP_MS) {
    if (peerBeats(now)) beat++;
    const own: string = ownBeat(now);
    if (own === "paused") continue;
    if (now % 1000 === 0) {
      if (own === "commits") policy.heartbeatCommitted(now);
      else policy.heartbeatFailed();
    }
    if (now % 1000 === 0 || now >= readAt) {
      const { connected = null, observerSession = null } = presence(now) as Record<string, never>;
      const lease = { id: "peer", beat, evicted: null, pid: 1, machine: null, born: null, address: null, connected };
      const leases = ["peer", "me"].map((id) => ({ ...lease, id, heartbeatMs: heartbeatMs(now) }));
      policy.read({ leases, observerSession }, now, now);
      readAt = now + policy.readEveryMs;
    }
    const [eviction] = policy.decide(now, {
      suspicion: () => suspicion(now),
      hasEnded: () => hasEnded(now),
      isCutOff: () => isCutOff(now),
    }).evict;
    // The store refuses the eviction if the counter has moved.
    if (eviction?.beat === beat) return `${eviction.grounds} at ${now}`;
  }
  return "none";
}

const beatsUntil = (endMs) => (now) => now % 1000 === 300 && now < endMs;
const silentFrom = (sinceMs) => (now) => ({ refused: false, silentSince: now >= sinceMs ? sinceMs : undefined });

test("with no other evidence, a counter must be unchanged for 10 s from our first reading of it", () => {
  expect(firstEviction({ peerBeats: beatsUntil(5000) })).toBe("expired at 15000");
});

test("an idle peer that gossip finds silent is evicted 3.5 s after that reading, and never before it is found silent", () => {
  expect(firstEviction({ peerBeats: beatsUntil(5000), suspicion: silentFrom(4750) })).toBe("silent at 8500");
  expect(firstEviction({ peerBeats: beatsUntil(5000), suspicion: silentFrom(5750) })).toBe("silent at 8500");
  expect(firstEviction({ peerBeats: beatsUntil(5000), suspicion: silentFrom(9250) })).toBe("silent at 9250");
});

const busyUntil = (endMs) => ({ heartbeatMs: () => 250, peerBeats: (now) => now % 250 === 50 && now < endMs });

test("a peer that holds tasks is read more often, and evicted as silent after 2.75 s", () => {
  expect(firstEviction({ ...busyUntil(5100), suspicion: silentFrom(6500) })).toBe("silent at 8000");
});

test("the lease of a peer that says it is cut off from the store expires early, but outlasts one dead connection", () => {
  expect(firstEviction({ ...busyUntil(5000), isCutOff: (now) => now >= 7000 })).toBe("expired at 9500");
  expect(firstEviction({ peerBeats: beatsUntil(5000), isCutOff: (now) => now >= 7000 })).toBe("expired at 10250");
});

test("a peer that has had no heartbeat since an outage that we shared gets longer to recover", () => {
  const outage = { ...busyUntil(5000), ownBeat: (now) => (now >= 5000 && now < 9000 ? "fails" : "commits") };
  expect(firstEviction({ ...outage, isCutOff: (now) => now >= 6000 })).toBe("expired at 19000");
  expect(firstEviction({ ...outage, suspicion: silentFrom(0) })).toBe("silent at 14500");
  expect(firstEviction({ ...outage, ...busyUntil(12_000), suspicion: silentFrom(0) })).toBe("silent at 14750");
});

test("a singleton outlasts the gap between heartbeats, and is told to stop before its node can be evicted on a guess", () => {
  expect(SINGLETON_GRACE_MS).toBeGreaterThan(HEARTBEAT_MS);
  expect(SINGLETON_GRACE_MS).toBeLessThan(EVICT_AFTER_MS.silent - HEARTBEAT_MS + QUICK_HEARTBEAT_MS);
});

test("a refused connection alone is treated like silence", () => {
  expect(firstEviction({ peerBeats: beatsUntil(5000), suspicion: (now) => ({ refused: now >= 5000 }) })).toBe(
    "silent at 8500",
  );
});

test("a peer whose process has ended is evicted at once", () => {
  expect(firstEviction({ peerBeats: beatsUntil(5000), hasEnded: (now) => now >= 5000 })).toBe("gone at 5000");
});

test("a peer that refuses gossip and has left PostgreSQL is evicted at once, but only by a session that saw it there", () => {
  const killed = { peerBeats: beatsUntil(5000), suspicion: (now) => ({ refused: now >= 5000 }) };
  expect(firstEviction({ ...killed, presence: (now) => ({ connected: now < 5000, observerSession: "a" }) })).toBe(
    "gone at 5000",
  );
  expect(
    firstEviction({
      ...killed,
      presence: (now) => ({ connected: now < 5000, observerSession: now < 5000 ? "a" : "b" }),
    }),
  ).toBe("silent at 8500");
  expect(firstEviction({ ...killed, presence: () => ({ connected: false, observerSession: "a" }) })).toBe(
    "silent at 8500",
  );
  expect(
    firstEviction({
      peerBeats: beatsUntil(5000),
      presence: (now) => ({ connected: now < 5000, observerSession: "a" }),
    }),
  ).toBe("expired at 15000");
});

test.each(["fails", "paused"])("when our own heartbeat %s, the count starts again", (trouble) => {
  expect(
    firstEviction({
      peerBeats: beatsUntil(5000),
      ownBeat: (now) => (now >= 9000 && now < 10_000 ? trouble : "commits"),
    }),
  ).toBe("expired at 20000");
});

test("with gossip blocked, neither a pause of 2.2 s nor a shared stall of any length evicts a live node", () => {
  const instant = (max) => fc.integer({ min: 0, max: max / STEP_MS }).map((steps) => steps * STEP_MS);
  fc.assert(
    fc.property(
      instant(950),
      instant(20_000),
      instant(30_000),
      fc.constantFrom("commits", "fails", "paused"),
      fc.constantFrom(250, 1000),
      (phase, from, length, own, intervalMs) => {
        const stalls = (now) => now >= from && now < from + (own === "commits" ? Math.min(length, 2200) : length);
        let dueAt = phase % intervalMs;
        const peerBeats = (now) => now >= dueAt && !stalls(now) && (dueAt = now + intervalMs) > 0;
        expect(
          firstEviction({
            peerBeats,
            ownBeat: (now) => (stalls(now) ? own : "commits"),
            suspicion: silentFrom(0),
            heartbeatMs: () => intervalMs,
          }),
        ).toBe("none");
      },
    ),
    { seed: 1, numRuns: 500 },
  );
});

test.each([
  ["a task's deadline", 20_000, 20_500],
  ["a minute, with no task", Infinity, 60_000],
  ["a short grace, if the deadline is near", 100, 1500],
])("a main thread counts as blocked after %s", (_, deadline, expected) => {
  const main = new EventLoopWatchdog();
  const seen = new EventLoopWatchdog(main.memory);
  main.setEarliestDeadline(deadline);
  let now = 0;
  while (seen.check(now) !== "blocked") now += 500;
  expect(now).toBe(expected);
});

test("a pause of the whole process is not held against the main thread", () => {
  const main = new EventLoopWatchdog();
  const seen = new EventLoopWatchdog(main.memory);
  main.setEarliestDeadline(1000);
  expect([seen.check(0), seen.check(3_600_000)]).toEqual(["responsive", "responsive"]);
});
