import type { Outcome } from "../contract.js";
import { markKeysDirty } from "../limits/dirty-keys.js";
import { forgetMessages } from "../messages/receive.js";
import { table } from "../sql/batch.js";
import { isIn } from "../sql/fragments.js";
import type { Optional } from "../sql/operation.js";
import { q } from "../sql/query.js";
import { NEXT_STREAM_FROM, trimStream } from "../streams/write.js";
import { CLAIM_COLUMNS, claimRow, IS_HELD, JOIN_HELD } from "./fence.js";

// `run.continueAsNew` ends a round in the one commit that ends its claim, so a crash leaves either the old round with all
// its steps or the new one with none. A task's steps are limited, and a batch of outcomes is limited by their `bytes`.

type Continued = Extract<Outcome, { kind: "continued" }>;

/** Gives tasks their next input, and deletes their steps. Run it before the statement that ends their claims. */
export function beginNextRounds(outcomes: readonly Continued[]): Optional[] {
  if (outcomes.length === 0) return [];
  const claims = outcomes.map(({ task }) => claimRow(task));
  const held = q`select r.task from ${table(claims, CLAIM_COLUMNS)} r where ${IS_HELD}`;
  const rows = outcomes.map(({ task, input, key, version }) => ({ ...claimRow(task), input, key, version }));
  const lastChild = q`select c.seq from watchbill.tasks c where c.parent = t.seq order by c.parent desc, c.seq desc limit 1`;
  return [
    q`delete from watchbill.steps where task ${isIn(held)}`,
    q`update watchbill.tasks as t
      set input = r.input, key = r.key, version = r.version, round = t.round + 1, continuations = t.continuations + 1,
        last_old_child = (${lastChild}), attempts = 1, failures = 0, crashes = 0, moved = 0, busy_steps = null,
        retried_fence = null, stream_from = ${NEXT_STREAM_FROM}
      from ${table(rows, { ...CLAIM_COLUMNS, input: "text", key: "text", version: "int" })} r where ${JOIN_HELD}`,
    ...outcomes.map(({ task }) => task.hasStream && trimStream(task.seq)),
    forgetMessages(outcomes.map(({ task }) => task.seq)),
    markKeysDirty(outcomes.flatMap(({ task, key }) => (key === task.key ? [] : task))),
  ];
}
