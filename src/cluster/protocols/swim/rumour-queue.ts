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

/** News that waits for a ride. It holds one rumour for each member, so the member list bounds it. */
export class RumourQueue {
  readonly #queued = new Map<string, Queued>();
  #added = 0;

  get size(): number {
    return this.#queued.size;
  }

  add(rumour: Rumour): void {
    this.#queued.set(rumour.id, { rumour, bytes: rumourBytes(rumour), order: this.#added++, timesSent: 0 });
  }

  remove(id: string): void {
    this.#queued.delete(id);
  }

  /** Appends to `rumours` what else fits in their datagram: least sent first, then largest, then newest. */
  fill(rumours: Rumour[], receiverId: string, memberCount: number): Rumour[] {
    if (this.#queued.size === 0) return rumours;
    const sendLimit = RETRANSMIT_MULTIPLIER * Math.ceil(Math.log10(memberCount + 1));
    let room = rumours.reduce((left, rumour) => left - rumourBytes(rumour), LIST_BUDGET_BYTES);
    const queue = [...this.#queued.values()];
    queue.sort((a, b) => a.timesSent - b.timesSent || b.bytes - a.bytes || b.order - a.order);
    for (const queued of queue) {
      const { rumour, bytes } = queued;
      // Telling a member that it is alive would use up a send that another needs, if there is another.
      const isWasted = rumour.id === receiverId && rumour.status === "alive" && memberCount > 2;
      if (isWasted || bytes > room || rumours.includes(rumour)) continue;
      room -= bytes;
      rumours.push(rumour);
      if (++queued.timesSent >= sendLimit) this.#queued.delete(rumour.id);
    }
    return rumours;
  }
}
