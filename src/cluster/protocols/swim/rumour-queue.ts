import { COUNTER_BYTES, ID_BYTES, LIST_BUDGET_BYTES, textBytes } from "../limits.js";
import type { Rumour } from "./types.js";

interface Queued {
  readonly rumour: Rumour;
  readonly bytes: number;
  readonly order: number;
  timesSent: number;
}

const RETRANSMIT_MULTIPLIER = 4;

const rumourBytes = ({ name, address, zone }: Rumour): number =>
  2 + 2 * ID_BYTES + COUNTER_BYTES + textBytes(name) + textBytes(address) + textBytes(zone);

/** News that waits for a ride. It holds only the latest about each member, so the member list bounds it. */
export class RumourQueue {
  readonly #queued = new Map<string, Queued[]>();
  #added = 0;

  get size(): number {
    return this.#queued.size;
  }

  add(rumour: Rumour): void {
    // A member's neighbours all accuse it at the same moment. If each accusation replaced the one before, only the
    // last would spread, and with no confirmations the suspicion would last three times as long.
    const isConfirmed = ({ rumour: other }: Queued): boolean =>
      rumour.status === "suspect" && other.status === "suspect" && other.incarnation === rumour.incarnation;
    const kept = this.#queued.get(rumour.id)?.filter(isConfirmed) ?? [];
    this.#queued.set(rumour.id, [...kept, { rumour, bytes: rumourBytes(rumour), order: this.#added++, timesSent: 0 }]);
  }

  remove(id: string): void {
    this.#queued.delete(id);
  }

  /** Appends to `rumours` what else fits in their datagram: least sent first, then largest, then newest. */
  fill(rumours: Rumour[], receiverId: string, memberCount: number): Rumour[] {
    if (this.#queued.size === 0) return rumours;
    // memberlist's four sends in a fleet of under ten miss some member about once in a hundred rumours.
    const sendLimit = RETRANSMIT_MULTIPLIER * Math.max(2, Math.ceil(Math.log10(memberCount + 1)));
    let room = rumours.reduce((left, rumour) => left - rumourBytes(rumour), LIST_BUDGET_BYTES);
    const queue = [...this.#queued.values()].flat();
    queue.sort((a, b) => a.timesSent - b.timesSent || b.bytes - a.bytes || b.order - a.order);
    for (const queued of queue) {
      const { rumour, bytes } = queued;
      // Telling a member that it is alive would use up a send that another needs, if there is another.
      const isWasted = rumour.id === receiverId && rumour.status === "alive" && memberCount > 2;
      if (isWasted || bytes > room || rumours.includes(rumour)) continue;
      room -= bytes;
      rumours.push(rumour);
      if (++queued.timesSent >= sendLimit) this.#retire(queued);
    }
    return rumours;
  }

  #retire(queued: Queued): void {
    const { id } = queued.rumour;
    const rest = this.#queued.get(id)?.filter((other) => other !== queued) ?? [];
    if (rest.length > 0) this.#queued.set(id, rest);
    else this.#queued.delete(id);
  }
}
