import { encode } from "cborg";
import fc from "fast-check";
import { beforeAll, describe, expect, test, vi } from "vitest";
import type { Datagram, Envelope } from "../../../src/cluster/protocols/envelope.js";
import * as limits from "../../../src/cluster/protocols/limits.js";
import { MAX_PUSHED_MEMBERS } from "../../../src/cluster/protocols/swim/swim.js";
import { RumourQueue } from "../../../src/cluster/protocols/swim/rumour-queue.js";
import type { Rumour } from "../../../src/cluster/protocols/swim/types.js";
import { Replica } from "../../../src/cluster/protocols/state/replica.js";
import { Runner } from "../../../src/cluster/member/runner.js";
import { datagramCodec, frameCodec } from "../../../src/cluster/wire/codec.js";
import { DatagramCipher } from "../../../src/cluster/wire/datagram-cipher.js";
import { StreamCipher } from "../../../src/cluster/wire/stream-cipher.js";
import { ips } from "../helpers.js";
import { SimulatedCluster } from "../../../src/sim/gossip/simulated-cluster.js";

const secret = "a secret for these tests";
const from = { id: "0123456789", address: "[1111:2222:3333:4444:5555:6666:255.255.255.255]:65535" };
const datagram = (envelope: Envelope): Datagram => ({ from, to: from.id, envelope });
const nack = (seq: number): Envelope => ({ protocol: "swim", message: { type: "nack", seq } });

/** The messages that a real cluster sends while it joins, splits, crashes and heals. */
const captured: Envelope[] = [];
beforeAll(async () => {
  const deliver = vi.spyOn(Runner.prototype, "deliver");
  const sim = await SimulatedCluster.formed(9, { seed: 1, cluster: { size: 9, zone: "zöne" } });
  sim.run(6000);
  sim.network.partition(ips(sim.up.slice(0, 2)), ips(sim.up.slice(2)));
  sim.member(8).process.crash();
  sim.run(4000);
  for (const { host } of sim.up) {
    host.broadcast("news", new Map([[1n, "ü"]]));
    for (const value of [new Date(0), undefined]) host.set("key", value);
  }
  sim.run(3000);
  sim.network.heal();
  sim.run(12_000);
  sim
    .member(0)
    .host.ask("m1", "nothing")
    .catch(() => {});
  await sim.leave(sim.leaders()[0]);
  sim.run(500);
  captured.push(...deliver.mock.calls.map(([, envelope]) => envelope));
  deliver.mockRestore();
});

test("every message that members send comes through the codec unchanged", () => {
  expect(new Set(captured.map(({ protocol, message }) => `${protocol} ${message.type}`)).size).toBeGreaterThanOrEqual(
    28,
  );
  for (const envelope of captured) {
    const bytes = frameCodec.encode(envelope);
    const decoded = frameCodec.decode(bytes) ?? expect.unreachable(JSON.stringify(envelope));
    // A machine may pass a whole member where a peer is asked for, so what was sent may have more fields.
    expect(envelope).toMatchObject(decoded);
    expect(Buffer.compare(frameCodec.encode(decoded), bytes)).toBe(0);
  }
});

test("messages of version 0.1, which lack the later fields, are understood", () => {
  const rumour = [from.id, from.address, "old", "", 0, 0, from.id];
  const campaign = [0, `${from.id}e`, 1, 0, [1, 1, 1, 0.5, from.address, 10]];
  const decoded = [
    [1, [4, [rumour]]],
    [5, campaign],
    [7, [0, 10, 20, 4000]],
  ].map((old) => frameCodec.decode(encode(old))?.message);
  expect(decoded).toMatchObject([
    { rumours: [{ name: "old" }] },
    { payload: { type: "campaign" } },
    { type: "vote", forMs: 4000 },
  ]);
});

test("the decoder never throws, and whatever it accepts is well formed", () => {
  const mutated = fc
    .tuple(fc.nat(), fc.array(fc.tuple(fc.nat(), fc.nat(255)), { minLength: 1, maxLength: 3 }), fc.nat(3))
    .map(([which, changes, cut]) => {
      const bytes = Buffer.from(datagramCodec.encode(datagram(captured[which % captured.length])));
      for (const [place, byte] of changes) bytes[place % bytes.length] = byte;
      return cut === 0 ? bytes.subarray(0, changes[0][0] % bytes.length) : bytes;
    });
  let accepted = 0;
  const property = fc.property(fc.oneof(mutated, mutated, fc.uint8Array({ maxLength: 200 })), (bytes) => {
    const decoded = datagramCodec.decode(bytes);
    if (!decoded) return;
    accepted++;
    expect(datagramCodec.decode(datagramCodec.encode(decoded))).toEqual(decoded);
  });
  fc.assert(property, { seed: 1, numRuns: 8000 });
  expect(accepted).toBeGreaterThan(20);
});

test.each([
  ["very deep nesting", Buffer.alloc(100_000, 0x81)],
  ["a list that claims four billion items", Buffer.from("9affffffff00", "hex")],
  ["text that claims four gigabytes", Buffer.from("7affffffff00", "hex")],
])("%s is refused", (_what, bytes) => {
  expect(frameCodec.decode(bytes)).toBeUndefined();
});

describe("the largest messages stay within their limits", () => {
  const cipher = new DatagramCipher([secret]);
  const fits = (envelope: Envelope): void =>
    expect(cipher.encrypt(datagram(envelope)).length).toBeLessThanOrEqual(1200);
  const most = 2 ** 32 - 1;
  const member = (index: number, nameBytes: number): Rumour => ({
    id: String(index).padStart(10, "0"),
    address: from.address,
    name: "n".repeat(nameBytes),
    zone: "z".repeat(Math.min(nameBytes, limits.MAX_ZONE_BYTES)),
    incarnation: most,
    status: "suspect",
    by: from.id,
    config: { profile: "wan", voter: true, initialKeys: limits.MAX_STATE_KEYS, size: 10_000 },
  });

  test("pings and member lists", () => {
    for (let nameBytes = 1; nameBytes <= limits.MAX_NAME_BYTES; nameBytes++) {
      const queue = new RumourQueue();
      for (let index = 2; index < 30; index++) queue.add(member(index, 1 + ((index * 7) % nameBytes)));
      const rumours = queue.fill([member(0, nameBytes), member(1, nameBytes)], from.id, 100);
      fits({ protocol: "swim", message: { type: "ping", seq: 2 ** 30, via: "relay", rumours } });
    }
    const members = Array.from({ length: MAX_PUSHED_MEMBERS }, (_, index) => member(index, limits.MAX_NAME_BYTES));
    expect(frameCodec.encode({ protocol: "swim", message: { type: "push", members } }).length).toBeLessThan(
      limits.MAX_FRAME_BYTES - 20,
    );
  });

  test("deltas", () => {
    for (let valueBytes = 1; valueBytes <= limits.MAX_STATE_VALUE_BYTES; valueBytes += 17) {
      const replica = new Replica(from.id);
      replica.maxVersion = replica.gcVersion = most - 100;
      for (let key = 0; key < 100; key++) {
        replica.write(String(key).padEnd(Math.min(valueBytes, limits.MAX_KEY_BYTES)), "1".repeat(valueBytes), 0);
      }
      const delta = replica.delta(most - 100, limits.LIST_BUDGET_BYTES) ?? expect.unreachable();
      fits({ protocol: "scuttlebutt", message: { type: "deltas", deltas: [delta] } });
    }
  });
});

describe("a datagram", () => {
  test("shows nothing of its content, and is refused if any byte is changed", () => {
    const encrypted = new DatagramCipher([secret]).encrypt(datagram(nack(1)));
    const receiver = new DatagramCipher([secret]);
    expect(encrypted.includes(from.id)).toBe(false);
    for (let place = 0; place < encrypted.length; place++) {
      expect(receiver.decrypt(Buffer.from(encrypted.with(place, encrypted[place] ^ 1)))).toBe("foreign");
    }
    expect(new DatagramCipher(["a secret of another fleet"]).decrypt(encrypted)).toBe("foreign");
    expect(receiver.decrypt(encrypted)).toEqual(datagram(nack(1)));
  });

  test("is accepted once, also out of order", () => {
    const [sender, receiver] = [new DatagramCipher([secret]), new DatagramCipher(["a secret that is newer", secret])];
    const encrypted = Array.from({ length: 200 }, (_, seq) => sender.encrypt(datagram(nack(seq))));
    for (let index = 0; index < 200; index++)
      expect(receiver.decrypt(encrypted[index ^ 7])).toEqual(datagram(nack(index ^ 7)));
    expect(new Set(encrypted.map((bytes) => receiver.decrypt(bytes)))).toEqual(new Set(["replayed"]));
  });
});

describe("a stream", () => {
  function connected() {
    const [caller, callee] = [new StreamCipher([secret], "caller"), new StreamCipher([secret], "callee")];
    caller.read(callee.preamble);
    return { caller, callee };
  }

  test("gives the same frames however its bytes are split", () => {
    const property = fc.property(fc.array(fc.integer({ min: 1, max: 90 }), { minLength: 1 }), (sizes) => {
      const { caller, callee } = connected();
      const frames = [1, 2, 300, 70_000].map(nack);
      const bytes = Buffer.concat([caller.preamble, ...frames.map((frame) => caller.encrypt(frame))]);
      const found = [];
      for (let start = 0, index = 0; start < bytes.length; start += sizes[index++ % sizes.length]) {
        found.push(...callee.read(bytes.subarray(start, start + sizes[index % sizes.length])));
      }
      expect(found).toEqual(frames);
    });
    fc.assert(property, { seed: 1 });
  });

  test("rejects a frame that is replayed, reflected, or copied to another connection", () => {
    const { caller, callee } = connected();
    const frame = caller.encrypt(nack(1));
    expect(callee.read(Buffer.concat([caller.preamble, frame, frame]))).toEqual([nack(1), "foreign"]);
    expect(caller.read(frame)).toEqual(["foreign"]);
    expect(connected().callee.read(Buffer.concat([caller.preamble, frame]))).toEqual(["foreign"]);
  });

  test("rejects an oversized frame by its length alone, with a lower limit before authentication", () => {
    const length = (bytes: number): Buffer => Buffer.from(bytes.toString(16).padStart(8, "0"), "hex");
    const { caller, callee } = connected();
    expect(connected().callee.read(Buffer.concat([caller.preamble, length(300)]))).toEqual(["oversized"]);
    const bytes = Buffer.concat([caller.preamble, caller.encrypt(nack(1)), length(limits.MAX_FRAME_BYTES)]);
    expect(callee.read(bytes)).toEqual([nack(1), "oversized"]);
  });
});
