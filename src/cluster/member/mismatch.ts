import type { MemberConfig, Rumour } from "../protocols/swim/types.js";
import type { Trouble } from "../types.js";

const CONSEQUENCES = {
  size: "They disagree on what a majority is, so there may be no leader, or two.",
  profile: "Their timeouts differ, so healthy members may be suspected, and leaders replaced.",
};

/** A member with `voter: false` and no `size`, such as the dashboard, takes part in nothing that needs agreement. */
const mustAgree = ({ voter, size }: MemberConfig): boolean => voter || size !== undefined;

/** Finds two of `members` that differ in an option that all must share. */
export function findMismatch(members: Iterable<Rumour>): Trouble | undefined {
  const [first, ...others] = [...members].flatMap(({ name, config }) =>
    config && mustAgree(config) ? [{ name, config }] : [],
  );
  for (const option of ["size", "profile"] as const) {
    const other = others.find(({ config }) => config[option] !== first?.config[option]);
    if (!first || !other) continue;
    const [one, another] = [first, other].map(({ name, config }) => {
      const value = config[option];
      return `${name} has ${value === undefined ? `no \`${option}\`` : `\`${option}: ${JSON.stringify(value)}\``}`;
    });
    const lacksSize = first.config[option] === undefined || other.config[option] === undefined;
    const remedy = `Give all members the same \`${option}\`${lacksSize ? ", or `voter: false` to one that only looks on" : ""}.`;
    return { cause: "mismatch", message: `Gossip's member ${one}, but ${another}. ${CONSEQUENCES[option]} ${remedy}` };
  }
  return undefined;
}
