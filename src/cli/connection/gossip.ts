import { sleep } from "../../base/clock.js";
import type { Member, Trouble } from "../../cluster/types.js";
import type { StoreAccess } from "../../store/access.js";
import type { NodeRow } from "../../store/contract.js";

const POLL_MS = 25;

interface Listening {
  readonly forMs: number;
  readonly isHeard: (member: Member) => boolean;
}

/**
 * Joins the gossip as an observer until each of `nodes` is heard or the time is up, and returns what it saw.
 */
export async function listenToGossip(
  access: StoreAccess,
  nodes: readonly NodeRow[],
  { forMs, isHeard }: Listening,
): Promise<{ members: Map<string, Member>; trouble?: Trouble }> {
  const { clock } = access;
  const { observeFleet } = await import("../../liveness/gossip/observer.js");
  const observer = nodes.length > 0 ? await observeFleet(access) : undefined;
  if (!observer) return { members: new Map() };
  try {
    for (const giveUpAt = clock.now() + forMs; ; await sleep(clock, POLL_MS)) {
      const members = observer.cluster.members();
      const heard = new Set(members.filter(isHeard).map(({ name }) => name));
      if (clock.now() >= giveUpAt || nodes.every(({ id }) => heard.has(id)))
        return {
          members: new Map(members.map((member) => [member.name, member])),
          trouble: observer.cluster.stats().trouble,
        };
    }
  } finally {
    await observer.stop();
  }
}
