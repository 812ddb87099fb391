import { checkOptions, choice, invalidOption, type OptionRules, share, wholeNumber } from "../../base/options.js";
import { isWildcard, parseAddress } from "../address.js";
import type { ListenOptions } from "../transport/types.js";
import type { ClusterOptions } from "../types.js";
import { checkWritable, shortLabel } from "./names.js";
import { setEncoded } from "./state.js";
import { MAX_NAME_BYTES, MAX_ZONE_BYTES } from "../protocols/limits.js";
import type { MemberConfig } from "../protocols/swim/types.js";

export interface Settings extends ListenOptions {
  readonly name: string;
  readonly zone: string;
  readonly config: MemberConfig;
  readonly rank: number | undefined;
  /** The option `state`, with encoded values. */
  readonly state: ReadonlyMap<string, string>;
}

export const CLUSTER_OPTIONS: OptionRules<ClusterOptions> = {
  name: "value",
  secret: "value",
  bind: "value",
  advertise: "value",
  seeds: "value",
  size: "value",
  profile: "value",
  zone: "value",
  state: "value",
  rank: "value",
  voter: "boolean",
};
const MIN_SECRET_LENGTH = 16;
const MAX_SECRETS = 4;

export function settingsFrom(options: ClusterOptions): Settings {
  checkOptions("The cluster", options, CLUSTER_OPTIONS);
  const { name, secret, bind, advertise, seeds = [], size, profile = "lan", zone, rank, voter } = options;
  const state = stateFrom(options.state);
  if (!Array.isArray(seeds)) throw invalidOption("seeds", seeds, 'a list such as ["10.0.0.1:7946"]');
  return {
    name: shortLabel("name", name, MAX_NAME_BYTES),
    zone: zone === undefined ? "" : shortLabel("zone", zone, MAX_ZONE_BYTES),
    secrets: secretsFrom(secret),
    bind: bind === undefined ? undefined : address("bind", bind),
    advertise: advertise === undefined ? undefined : address("advertise", advertise),
    seeds: seeds.map((seed) => address("seeds", seed)),
    config: {
      profile: choice("profile", profile, ["lan", "wan"]),
      voter: voter ?? true,
      initialKeys: state.size,
      size: sizeFrom(size),
    },
    rank: rank === undefined ? undefined : share("rank", rank),
    state,
  };
}

function stateFrom(given: unknown = {}): Map<string, string> {
  if (Object.prototype.toString.call(given) !== "[object Object]") {
    throw invalidOption("state", given, 'an object of keys and values, such as { role: "web" }');
  }
  const state = new Map<string, string>();
  for (const [key, value] of Object.entries(given as object)) {
    checkWritable("key", key, false);
    setEncoded(state, key, value);
  }
  return state;
}

function sizeFrom(size: unknown): ClusterOptions["size"] {
  if (size === undefined || size === "open") return size;
  if (typeof size !== "number") throw invalidOption("size", size, 'the planned number of members, or "open"');
  return wholeNumber("size", size, 1, 10_000);
}

function secretsFrom(secret: unknown): string[] {
  const given: unknown[] = Array.isArray(secret) ? secret : [secret];
  // Trim, because a secret that is read from a file may end in a newline on some machines and not on others.
  const secrets = given.map((one) => (typeof one === "string" ? one.trim() : ""));
  const areLongEnough = secrets.every((one) => one.length >= MIN_SECRET_LENGTH);
  if (areLongEnough && secrets.length > 0 && secrets.length <= MAX_SECRETS) return secrets;
  // Keep the secret out of the error, which may be logged.
  const shown = secret === undefined ? undefined : "<hidden>";
  const expected = `text of at least ${MIN_SECRET_LENGTH} characters that all members share, such as the output of \`openssl rand -base64 32\`, or a list of 1 to ${MAX_SECRETS} such`;
  throw invalidOption("secret", shown, expected);
}

function address(option: "bind" | "advertise" | "seeds", value: unknown): string {
  const text = typeof value === "string" ? value.trim() : "";
  const parsed = parseAddress(text);
  if (!parsed || (option === "seeds" && parsed.port === 0)) {
    throw invalidOption(option, value, 'a host and port, such as "10.0.0.1:7946", "db.internal:7946" or "[::1]:7946"');
  }
  if (option === "advertise" && isWildcard(parsed.host)) {
    throw invalidOption(option, value, "the one address by which other members reach this one");
  }
  return text;
}
