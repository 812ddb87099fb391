import assert from "node:assert/strict";
import type { Random } from "../../../base/random.js";
import { sampleWhere } from "../pick.js";
import { isLive, type Rumour } from "./types.js";

/** What SWIM needs of a member list. The simulator has a more compact one, for its largest clusters. */
export type Members = Pick<MemberList, keyof MemberList>;

/** The other members, and the order in which they are probed. */
export class MemberList {
  readonly #members = new Map<string, Rumour>();
  /** The probe order. The ids before index `#probed` have been probed in the current pass. */
  readonly #ids: string[] = [];
  #probed = 0;
  #liveCount = 0;

  get liveCount(): number {
    return this.#liveCount;
  }

  get(id: string): Rumour | undefined {
    return this.#members.get(id);
  }

  put(member: Rumour): void {
    const previous = this.#members.get(member.id);
    if (!previous) this.#ids.push(member.id);
    this.#liveCount += Number(isLive(member)) - Number(isLive(previous));
    this.#members.set(member.id, member);
  }

  /** Removes a member, which must be listed and no longer live. */
  remove(id: string): void {
    const index = this.#ids.indexOf(id);
    assert(index >= 0 && !isLive(this.#members.get(id)), "Only a listed member that is not live is removed.");
    this.#ids.splice(index, 1);
    if (index < this.#probed) this.#probed--;
    this.#members.delete(id);
  }

  sample(count: number, isEligible: (member: Rumour) => boolean, random: Random): Rumour[] {
    const member = (id: string): Rumour => {
      const listed = this.#members.get(id);
      assert(listed, "Every id in the probe order has a member.");
      return listed;
    };
    return sampleWhere(this.#ids, count, (id) => isEligible(member(id)), random).map(member);
  }

  /**
   * Returns each live member once per pass, in a new random order each pass. It is an incremental Fisher-Yates shuffle.
   */
  nextToProbe(random: Random): Rumour | undefined {
    const ids = this.#ids;
    while (this.#liveCount > 0) {
      if (this.#probed >= ids.length) this.#probed = 0;
      const index = this.#probed + Math.floor(random() * (ids.length - this.#probed));
      const id = ids[index];
      const displaced = ids[this.#probed];
      assert(id !== undefined && displaced !== undefined, "The list is not empty while a member is live.");
      ids[index] = displaced;
      ids[this.#probed++] = id;
      const member = this.#members.get(id);
      if (isLive(member)) return member;
    }
    return undefined;
  }
}
