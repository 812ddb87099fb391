import { COUNTER_BYTES, ID_BYTES, LIST_BUDGET_BYTES, textBytes } from "../limits.js";
import type { Rumour } from "./types.js";

interface Queued {
  readonly rumour: Rumour;
  readonly bytes: number;
  readonly order: number;
  timesSent: number;
}

const RETRANSMIT_MULTIPLIER = 4;

const CONFIG_BYTES = 10;

const rumourBytes = ({ name, address, zone, config }: Rumour): number =>
  2 +
  2 * ID_BYTES +
  COUNTER_BYTES +
  textBytes(name) +
  textBytes(address) +
  textBytes(zone) +
  (config ? CONFIG_BYTES : 0);

/**
 * Rumours waiting to be piggybacked on outgoing messages. Only the latest news of each member is kept, so the member
 * list bounds its size.
 */
export class RumourQueue {
  readonly #queued = new Map<string, Queued[]>();
  #added = 0;

  get size(): number {
    return this.#queued.size;
  }

  add(rumour: Rumour): void {
    // Keep suspicions of the same incarnation from different members. A failed member's neighbours all suspect it at
    // once. If each rumour replaced the previous one, only the last would spread, and without the others as
    // confirmations the suspicion would last three times as long.
    const isConfirmed = ({ rumour: other }: Queued): boolean =>
      rumour.status === "suspect" && other.status === "suspect" && other.incarnation === rumour.incarnation;
    const kept = this.#queued.get(rumour.id)?.filter(isConfirmed) ?? [];
    this.#queued.set(rumour.id, [...kept, { rumour, bytes: rumourBytes(rumour), order: this.#added++, timesSent: 0 }]);
  }

  remove(id: string): void {
    this.#queued.delete(id);
  }

  /**
   * Appends as many queued rumours to `rumours` as fit in one datagram: least sent first, then largest, then newest.
   */
  fill(rumours: Rumour[], receiverId: string, memberCount: number): Rumour[] {
    if (this.#queued.size === 0) return rumours;
    // HashiCorp's memberlist sends a rumour four times in a cluster of under ten, which misses some member about once
    // in a hundred rumours. We send it at least eight times.
    const sendLimit = RETRANSMIT_MULTIPLIER * Math.max(2, Math.ceil(Math.log10(memberCount + 1)));
    let leftBytes = rumours.reduce((left, rumour) => left - rumourBytes(rumour), LIST_BUDGET_BYTES);
    const queue = [...this.#queued.values()].flat();
    queue.sort((a, b) => a.timesSent - b.timesSent || b.bytes - a.bytes || b.order - a.order);
    for (const queued of queue) {
      const { rumour, bytes } = queued;
      // Do not spend one of a rumour's sends on telling a member that it is itself alive, unless there is no one else
      // to tell.
      const isWasted = rumour.id === receiverId && rumour.status === "alive" && memberCount > 2;
      if (isWasted || bytes > leftBytes || rumours.includes(rumour)) continue;
      leftBytes -= bytes;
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
