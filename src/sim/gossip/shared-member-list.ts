import assert from "node:assert/strict";
import type { Random } from "../../base/random.js";
import { pick, sample } from "../../cluster/protocols/pick.js";
import type { Members } from "../../cluster/protocols/swim/member-list.js";
import { isLive, type Rumour } from "../../cluster/protocols/swim/types.js";

/**
 * A member list that stores only how it differs from a first list, which all members share. Ten thousand real lists
 * would have 10^8 entries. It behaves as `MemberList` does, but is quick only while few members have changed.
 */
export class SharedMemberList implements Members {
  liveCount: number;
  readonly #selfId: string;
  readonly #first: ReadonlyMap<string, Rumour>;
  readonly #firstIds: readonly string[];
  /** `undefined` marks a member that has been removed. */
  readonly #changed = new Map<string, Rumour | undefined>();
  readonly #addedIds: string[] = [];
  readonly #probed = new Set<string>();

  /** All of `first` are alive, and one of them is the list's own member. `firstIds` are its keys. */
  constructor(selfId: string, first: ReadonlyMap<string, Rumour>, firstIds: readonly string[]) {
    this.#selfId = selfId;
    this.#first = first;
    this.#firstIds = firstIds;
    this.liveCount = first.size - 1;
  }

  get(id: string): Rumour | undefined {
    if (id === this.#selfId) return undefined;
    return this.#changed.has(id) ? this.#changed.get(id) : this.#first.get(id);
  }

  put(member: Rumour): void {
    if (!this.#first.has(member.id) && !this.#changed.has(member.id)) this.#addedIds.push(member.id);
    this.liveCount += Number(isLive(member)) - Number(isLive(this.get(member.id)));
    this.#changed.set(member.id, member);
  }

  remove(id: string): void {
    assert(!isLive(this.get(id)), "Only a member that is not live is removed.");
    this.#changed.set(id, undefined);
  }

  sample(count: number, isEligible: (member: Rumour) => boolean, random: Random): Rumour[] {
    const length = this.#firstIds.length + this.#addedIds.length;
    const chosen = new Set<Rumour>();
    for (let tries = 0; length > 2 * count && tries < 4 * count && chosen.size < count; tries++) {
      const index = Math.floor(random() * length);
      const member = this.get(this.#firstIds[index] ?? this.#addedIds[index - this.#firstIds.length] ?? "");
      if (member && isEligible(member)) chosen.add(member);
    }
    return chosen.size === count ? [...chosen] : sample(this.#all().filter(isEligible), count, random);
  }

  nextToProbe(random: Random): Rumour | undefined {
    let [next] = this.sample(1, (member) => isLive(member) && !this.#probed.has(member.id), random);
    if (!next) {
      this.#probed.clear();
      next = pick(this.#all().filter(isLive), random);
    }
    if (next) this.#probed.add(next.id);
    return next;
  }

  #all(): Rumour[] {
    return [...this.#firstIds, ...this.#addedIds].flatMap((id) => this.get(id) ?? []);
  }
}
