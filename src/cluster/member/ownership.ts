// Rendezvous hashing (Thaler, Ravishankar): every member gets a score for a key, and the highest scores own it. A score
// depends only on the key and that member's name, so a member that comes or goes moves no keys but its own.
import { createHash } from "node:crypto";

type Hash = readonly [number, number];

// Members must agree on scores, so changing either function would split a cluster of mixed versions.
function hashOf(text: string): Hash {
  const digest = createHash("sha256").update(text).digest();
  return [digest.readInt32BE(0), digest.readInt32BE(4)];
}

/** MurmurHash3's finaliser. Combining two hashes with it is far cheaper than hashing every pair of key and name. */
function mix(value: number): number {
  const first = Math.imul(value ^ (value >>> 16), 0x85ebca6b);
  const second = Math.imul(first ^ (first >>> 13), 0xc2b2ae35);
  return second ^ (second >>> 16);
}

export class Ownership {
  readonly #hashes = new Map<string, Hash>();

  get names(): string[] {
    return [...this.#hashes.keys()];
  }

  /** Sets whether the named member owns keys, and returns whether that is a change. */
  update(name: string, isOwner: boolean): boolean {
    if (isOwner === this.#hashes.has(name)) return false;
    if (isOwner) this.#hashes.set(name, hashOf(name));
    else this.#hashes.delete(name);
    return true;
  }

  /** The names of the `count` members with the highest scores for `key`, highest first. */
  ownersOf(key: string, count: number): string[] {
    const [keyHigh, keyLow] = hashOf(key);
    const best: { name: string; score: number }[] = [];
    for (const [name, [high, low]] of this.#hashes) {
      const score = mix(mix(keyHigh ^ high) + (keyLow ^ low));
      const place =
        best.findLastIndex((other) => other.score > score || (other.score === score && other.name < name)) + 1;
      if (place >= count) continue;
      best.splice(place, 0, { name, score });
      if (best.length > count) best.pop();
    }
    return best.map(({ name }) => name);
  }
}
