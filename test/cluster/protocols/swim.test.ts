import { expect, test } from "vitest";
import { seededRandom } from "../../../src/base/seeded-random.js";
import { SimulatedClock } from "../../../src/base/simulated-clock.js";
import { PROFILES } from "../../../src/cluster/protocols/profiles.js";
import { suspicionBounds, suspicionTimeoutMs } from "../../../src/cluster/protocols/swim/suspicion.js";
import { MemberList } from "../../../src/cluster/protocols/swim/member-list.js";
import { Swim } from "../../../src/cluster/protocols/swim/swim.js";
import type { Rumour, Status, SwimMessage } from "../../../src/cluster/protocols/swim/types.js";
import { Runner } from "../../../src/cluster/member/runner.js";

test("confirmations shorten a suspicion logarithmically", () => {
  const bounds = { minMs: 2000, maxMs: 30_000, expected: 3 };
  expect([0, 1, 2, 3, 4].map((count) => Math.round(suspicionTimeoutMs(bounds, count) / 10) / 100)).toEqual([
    30, 16, 7.81, 2, 2,
  ]);
});

test.each([
  [3, [4, 4, 4]],
  [10, [24, 11.4, 4]],
  [100, [48, 22.8, 8]],
  [1000, [72, 34.1, 12]],
])("on a LAN of %i a suspicion lasts %j s", (count, expected) => {
  const bounds = suspicionBounds(PROFILES.lan.swim, count);
  expect([0, 1, 2].map((confirmations) => Math.round(suspicionTimeoutMs(bounds, confirmations) / 100) / 10)).toEqual(
    expected,
  );
});

const rumour = (id: string, status: Status = "alive", incarnation = 1, by = id): Rumour => ({
  id,
  name: id,
  address: "10.0.0.1:1",
  zone: "",
  incarnation,
  status,
  by,
});

/** One SWIM machine with nine scripted peers. `reply` returns a peer's answer to each message, if it has one. */
function scripted(reply: (to: string, message: SwimMessage) => SwimMessage | undefined = acknowledge) {
  const clock = new SimulatedClock();
  const sent: { to: string; message: SwimMessage; mode: string }[] = [];
  const deliver = (from: string, message: SwimMessage): void =>
    runner.deliver(rumour(from), { protocol: "swim", message });
  const runner = new Runner({
    clock,
    random: seededRandom(1),
    timerGridMs: 500,
    pauseMs: Infinity,
    failed: (error) => expect.unreachable(String(error)),
    send({ id }, envelope, mode) {
      const message = envelope.message as SwimMessage;
      sent.push({ to: id, message, mode });
      const answer = reply(id, message);
      if (answer) clock.after(1, () => deliver(id, answer));
    },
  });
  const members = new MemberList();
  for (const listed of "a b c d e f g h i".split(" ").map((id) => rumour(id))) members.put(listed);
  const swim = new Swim(rumour("self"), PROFILES.lan.swim, members);
  runner.attach("swim", swim, () => {});
  const hear = (...rumours: Rumour[]): void => deliver("b", { type: "rumours", rumours });
  return { swim, sent, hear, deliver, run: (ms: number) => clock.advanceSync(ms) };
}

function acknowledge(_to: string, message: SwimMessage): SwimMessage | undefined {
  return message.type === "ping" ? { ...message, type: "ack", rumours: [] } : undefined;
}

test.each(
  [
    [[rumour("a", "suspect", 0)], "alive"],
    [[rumour("a", "suspect", 1)], "suspect"],
    [[rumour("a", "suspect", 1), rumour("a", "alive", 1)], "suspect"],
    [[rumour("a", "suspect", 1), rumour("a", "alive", 2)], "alive"],
    [[rumour("a", "dead", 1)], "suspect"],
    [[rumour("a", "gone", 0)], "alive"],
    [[rumour("a", "gone", 1)], "gone"],
    [[rumour("a", "left", 1), rumour("a", "alive", 9)], "left"],
  ].map(([rumours, status]) => ({ rumours: rumours as Rumour[], status })),
)("precedence %#: the member ends up $status", ({ rumours, status }) => {
  const { swim, hear, run } = scripted();
  hear(...rumours);
  run(100);
  expect(swim.member("a")?.status).toBe(status);
});

test("each accuser counts once", () => {
  const { swim, hear, run } = scripted();
  hear(...["b", "b", "c", "c"].map((by) => rumour("a", "suspect", 1, by)));
  run(11_300);
  expect(swim.member("a")?.status).toBe("suspect");
  run(100);
  expect(swim.member("a")?.status).toBe("dead");
});

test("a suspected member refutes in its ack, and its local health score worsens", () => {
  const { swim, sent, deliver } = scripted();
  deliver("a", { type: "ping", seq: 7, via: "datagram", rumours: [rumour("self", "suspect", 4, "a")] });
  expect(sent).toMatchObject([
    { to: "a", message: { type: "ack", seq: 7, rumours: [{ status: "alive", incarnation: 5 }] } },
  ]);
  expect(swim.health).toBe(1);
});

test("an unknown member is listed only after it answers a probe", () => {
  const { swim, hear, run } = scripted((to, message) => (to === "ghost" ? undefined : acknowledge(to, message)));
  hear(rumour("ghost"), rumour("newcomer"));
  expect(swim.member("newcomer")).toBeUndefined();
  run(5000);
  expect([swim.member("ghost"), swim.member("newcomer")?.status]).toEqual([undefined, "alive"]);
});

test("an unanswered ping goes to three relays and over a link, and missing nacks worsen the local health score", () => {
  const unanswered = scripted(() => undefined);
  const nacked = scripted((_to, message) =>
    message.type === "ping-request" ? { type: "nack", seq: message.seq } : undefined,
  );
  for (const { run } of [unanswered, nacked]) run(2000);
  expect(unanswered.sent.slice(0, 5).map(({ message, mode }) => `${message.type} by ${mode}`)).toEqual([
    "ping by datagram",
    ...Array(3).fill("ping-request by datagram"),
    "ping by link",
  ]);
  expect(unanswered.swim.health).toBeGreaterThanOrEqual(3);
  expect(nacked.swim.health).toBe(0);
});

test("a rumour is passed on eight times in a fleet of ten", () => {
  const { sent, hear, run } = scripted();
  hear(rumour("a", "alive", 2));
  run(20_000);
  const carriers = sent.filter(({ message }) => "rumours" in message && message.rumours.some(({ id }) => id === "a"));
  expect(carriers).toHaveLength(8);
});
