import { FOR_EVER } from "../contract.js";
import type { Announced } from "../hints.js";
import { FORCE_WRITE } from "../sql/force-write.js";
import { NOW } from "../sql/fragments.js";
import { atomically } from "../sql/operation.js";
import { type Operation, type Query, q } from "../sql/query.js";
import { markKeysDirty } from "./dirty-keys.js";

// A pause of a whole name is stored under the empty key. Pausing and resuming are confirmed writes, because one that
// arrived after its caller had given up would undo a later one.

export function pausedUntil(name: string | Query, key: string | Query = ""): Query {
  return q`coalesce((select p.until from watchbill.pauses p where p.name = ${name} and p.key = ${key}), 0)`;
}

export const isPaused = (name: string | Query, key?: string | Query): Query => q`${pausedUntil(name, key)} > ${NOW}`;

export function* pause(name: string, key: string | undefined): Operation<void> {
  const upsert = q`
    insert into watchbill.pauses (name, key, until) values (${name}, ${key ?? ""}, ${FOR_EVER})
    on conflict (name, key) do update set until = excluded.until`;
  yield* atomically([upsert], "confirmed");
}

export function* resume(name: string, key: string | undefined): Operation<Announced<void>> {
  yield* atomically(
    [
      q`delete from watchbill.pauses where name = ${name} and key = ${key ?? ""}`,
      markKeysDirty([{ name, key }]),
      // Schedules that fell due while their key was paused have been set aside. See schedules/tick.ts.
      key !== undefined &&
        q`update watchbill.schedules set due_at = next_at, paused_key = null where name = ${name} and paused_key = ${key}`,
      ...FORCE_WRITE,
    ],
    "confirmed",
  );
  return { result: undefined, hints: [{ kind: "work", name }] };
}
