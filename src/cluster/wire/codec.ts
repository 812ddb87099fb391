import { decode, encode } from "cborg";
import * as v from "valibot";
import { decodeValue } from "../../base/values.js";
import { isIpAndPort } from "../address.js";
import { ROLES } from "../protocols/election/election.js";
import type { Datagram, Envelope, Messages, Payload } from "../protocols/envelope.js";
import * as limits from "../protocols/limits.js";
import { KEEP_ALIVE } from "../protocols/link-monitor.js";
import type { Peer } from "../protocols/machine.js";
import { type Announcement, MAX_IDS_PER_MESSAGE } from "../protocols/broadcast/plumtree.js";
import { type Head, MAX_HEADS_PER_MESSAGE } from "../protocols/broadcast/stream-heads.js";
import type { Delta, Entry } from "../protocols/state/replica.js";
import type { Summary } from "../protocols/state/scuttlebutt.js";
import { MAX_PUSHED_MEMBERS } from "../protocols/swim/swim.js";
import type { MemberConfig, Rumour } from "../protocols/swim/types.js";
import { list, oneOf, optional, plain, type Shape, struct, variant } from "./shape.js";

/** An upper bound on the length of any list in a datagram. */
const MAX_LIST_LENGTH = 256;

// One `v.custom` is faster than a `v.pipe` of checks, and validation is much of an idle member's CPU time.
const checked = <Value>(isValid: (input: unknown) => boolean): Shape<Value> => plain(v.custom<Value>(isValid));
const isText = (input: unknown, maxBytes: number): input is string =>
  typeof input === "string" && Buffer.byteLength(input) <= maxBytes;
const text = (maxBytes: number): Shape<string> => checked((input) => isText(input, maxBytes));
const matching = (pattern: RegExp): Shape<string> =>
  checked((input) => typeof input === "string" && pattern.test(input));

function isStateValue(input: unknown): boolean {
  if (!isText(input, limits.MAX_STATE_VALUE_BYTES)) return input === null;
  // `decodeValue` throws on a corrupt value, which rejects the message. Otherwise gossip would spread the value to
  // every member.
  decodeValue(input);
  return true;
}

const id = matching(new RegExp(`^[0-9a-z]{${limits.ID_LENGTH}}$`));
const stream = matching(new RegExp(`^[0-9a-z]{${limits.ID_LENGTH + 1}}$`));
const address = checked<string>((input) => isText(input, limits.MAX_ADDRESS_BYTES) && isIpAndPort(input));
const name = text(limits.MAX_NAME_BYTES);
const key = text(limits.MAX_KEY_BYTES);
const counter = checked<number>((input) => Number.isSafeInteger(input) && (input as number) >= 0);
const number = checked<number>(Number.isFinite);
const flag = checked<boolean>((input) => typeof input === "boolean");
const largeValue = text(limits.MAX_BROADCAST_BYTES);

const peer = struct<Peer>({ id, address });
const peers = list(peer, MAX_LIST_LENGTH);

const config = struct<MemberConfig>({
  profile: oneOf(["lan", "wan"]),
  voter: flag,
  initialKeys: counter,
  size: optional(checked((input) => input === "open" || Number.isSafeInteger(input))),
});
const rumour = struct<Rumour>({
  id,
  address,
  name,
  zone: text(limits.MAX_ZONE_BYTES),
  incarnation: counter,
  status: oneOf(["alive", "suspect", "dead", "gone", "left"]),
  by: id,
  config: optional(config),
});
const rumours = list(rumour, MAX_LIST_LENGTH);
const probe = { seq: counter, via: oneOf(["datagram", "relay", "link"]), rumours };
const members = list(rumour, MAX_PUSHED_MEMBERS);
const swim = variant<Messages["swim"], "type">("type", {
  ping: probe,
  ack: probe,
  "ping-request": { seq: counter, target: peer },
  nack: { seq: counter },
  rumours: { rumours },
  push: { members },
  pull: { members },
});

const digest = list(
  struct<Summary>({ id, heartbeat: counter, maxVersion: counter, gcVersion: counter }),
  MAX_LIST_LENGTH,
);
const entries = list(struct<Entry>({ key, value: checked(isStateValue), version: counter }), MAX_LIST_LENGTH);
const delta = struct<Delta>({ id, fromVersion: counter, toVersion: counter, gcVersion: counter, entries });
const scuttlebutt = variant<Messages["scuttlebutt"], "type">("type", {
  offer: { digest },
  answer: { digest },
  request: { digest },
  deltas: { deltas: list(delta, MAX_LIST_LENGTH) },
});

const hyparview = variant<Messages["hyparview"], "type">("type", {
  join: {},
  "priority-request": {},
  request: {},
  accept: {},
  decline: {},
  disconnect: {},
  "forward-join": { joiner: peer, ttl: counter },
  shuffle: { origin: peer, peers, ttl: counter },
  "shuffle-reply": { peers },
});

const payload = variant<Payload, "type">("type", {
  publication: { from: name, topic: key, value: largeValue },
  campaign: {
    seq: counter,
    role: oneOf(ROLES),
    rank: number,
    address,
    askedMs: number,
    term: optional(counter),
    isUrgent: optional(flag),
  },
  resignation: { releasesVotes: flag },
});
const announcement = { stream, seq: counter, round: counter };
const wanted = { stream, seqs: list(counter, MAX_IDS_PER_MESSAGE) };
const plumtree = variant<Messages["plumtree"], "type">("type", {
  gossip: { ...announcement, payload },
  replay: { ...announcement, payload },
  "i-have": { announcements: list(struct<Announcement>(announcement), MAX_IDS_PER_MESSAGE) },
  graft: wanted,
  fetch: wanted,
  prune: { stream },
});

const quorum = variant<Messages["quorum"], "type">("type", {
  vote: { askedMs: number, votedMs: number, forMs: number, term: optional(counter), usedTerm: optional(counter) },
  confirm: { votedMs: number, forMs: number },
});

const head = struct<Head>({ stream, seq: counter, ageMs: counter });
const heads = list(head, MAX_HEADS_PER_MESSAGE);
const streamHeads = variant<Messages["streamHeads"], "type">("type", {
  offer: { heads },
  answer: { heads },
  news: { heads },
});

const requests = variant<Messages["requests"], "type">("type", {
  request: { id: counter, from: name, topic: key, value: largeValue },
  reply: { id: counter, outcome: oneOf(["answered", "failed", "refused"]), text: largeValue },
});

const envelope = variant<Envelope, "protocol">("protocol", {
  link: { message: variant<Messages["link"], "type">("type", { hello: { from: peer }, bye: {} }) },
  swim: { message: swim },
  linkMonitor: { message: variant<Messages["linkMonitor"], "type">("type", { "keep-alive": {} }) },
  scuttlebutt: { message: scuttlebutt },
  hyparview: { message: hyparview },
  plumtree: { message: plumtree },
  election: { message: plain(v.never()) },
  quorum: { message: quorum },
  streamHeads: { message: streamHeads },
  requests: { message: requests },
});

export interface Codec<Value> {
  encode(value: Value): Uint8Array;
  /** Returns `undefined` for anything but a well-formed message. It never throws. */
  decode(bytes: Uint8Array): Value | undefined;
}

const STRICT = { allowIndefinite: false, allowUndefined: false, allowBigInt: false };
const FAIL_FAST = { abortEarly: true };

function codec<Value>(shape: Shape<Value>): Codec<Value> {
  return {
    encode: (value) => encode(shape.pack(value)),
    decode(bytes) {
      try {
        return v.parse(shape.schema, decode(bytes, STRICT), FAIL_FAST);
      } catch {
        return undefined;
      }
    },
  };
}

const anyFrame = codec(envelope);
const keepAlive: Envelope = { protocol: "linkMonitor", message: KEEP_ALIVE };
const keepAliveBytes = Buffer.from(anyFrame.encode(keepAlive));

/** The codec for TCP frames. Most frames are keep-alives, which are identical, so their encoding is cached. */
export const frameCodec: Codec<Envelope> = {
  encode: (frame) => (frame.message === KEEP_ALIVE ? keepAliveBytes : anyFrame.encode(frame)),
  decode: (bytes) => (keepAliveBytes.equals(bytes) ? keepAlive : anyFrame.decode(bytes)),
};
export const datagramCodec = codec(struct<Datagram>({ from: peer, to: id, envelope }));
