import { describe, expect, test } from "vitest";
import { ENGINE_READ } from "../../src/store/database.js";
import { atomically } from "../../src/store/sql/operation.js";
import { literal } from "../../src/store/sql/query.js";
import { isBehindPooler, postgresUrl } from "../support/stores.js";
import { runEveryOperation } from "./every-operation.js";
import { meteredStore, untilFinished } from "./metered-store.js";

const ROWS = 3000;
/** The largest honest read is that of the oldest 1,000 tuple events, by two indexes. */
const MOST_ROWS = 2100;
const SOON = "(date_part('epoch', now()) * 1000)::bigint + 3600000";

/** One of the test's own names, whose other keys must not be read either. */
const KEYED = "'serial large 2'";

/** Rows in every index, which no operation of the test has a reason to read. */
const FILL = `
  create temp view g as select n, n + 1000000 as other, 'other ' || n as label from generate_series(1, ${ROWS}) n;
  insert into watchbill.tasks (id, name, state, input, rank, version, nonce, created_at, scheduled_at, run_at, ended_at, key, parent, pinned, coalesce_key)
  select label || state, case when state = 'waiting' then 'filler' else ${KEYED} end, state, '1', 0, 1, 0, 0, 0, ${SOON} + n, case when state = 'done' then ${SOON} end,
    label, other, (state = 'done')::int, case when state = 'waiting' then label end
  from g, unnest(array['waiting', 'scheduled', 'suspended', 'done']) state;
  insert into watchbill.steps (task, name, kind, status, failures, position, fence, node, at) select other, 's', 'step', 'done', 0, 0, 1, 'a', 0 from g;
  insert into watchbill.events (task, fence, kind, step, at, node, is_crash) select other, 1, 'failed', '', 0, label, 1 from g;
  insert into watchbill.controls select other, 1, 'cancelled', 0, 0, 0 from g;
  insert into watchbill.waits (task, step, anchor, pattern) select other, 'w', label, label from g;
  insert into watchbill.wake_ups (due_at, tuple) select ${SOON} + n, other from g;
  insert into watchbill.rechecks select other, 'a', 0, ${SOON} + n, ${SOON} from g;
  insert into watchbill.key_queues (name, key, rank, turn, wake_at)
  select case when n % 10 = 0 then 'filler' else ${KEYED} end, label, 0, case when n % 10 = 0 then n end, ${SOON} + n from g;
  insert into watchbill.dirty_keys (name, key) select 'filler', label from g;
  insert into watchbill.pauses (name, key, until) select ${KEYED}, label, ${SOON} from g;
  insert into watchbill.tuples (id, space, written_at, expires_at, keys, body, loan, owner, loan_until)
  select label, 'filler', 0, ${SOON} + n, label, '1', null, null, null from g
  union all select 'lent ' || n, 'filler', 0, null, label, '1', label, label, ${SOON} + n from g;
  insert into watchbill.tuple_keys (key, tuple) select label, other from g;
  insert into watchbill.tuple_events (position, at, kind, keys, body, call_id) select -n, ${SOON}, 'write', label, '1', label from g`;

/** The same, with enough open queues of another name that a read of them all would show. */
const FILL_OPEN_QUEUES = `${FILL};
  insert into watchbill.key_queues (name, key, rank, turn, wake_at) select 'filler', 'open ' || n, 0, n, ${SOON} + n from g`;

/** One big family under one key, and one tuple that all wait for. Any parent, key or tuple then seems to match every row. */
const FILL_ALIKE = `
  create temp view g as select n from generate_series(1, ${ROWS}) n;
  insert into watchbill.tasks (seq, id, name, state, input, rank, version, nonce, created_at, scheduled_at, run_at, key, parent)
  overriding system value select 2000000 + n, 'alike ' || n, 'filler', 'waiting', '1', 0, 1, 0, 0, 0, 0, 'k', 1000000 from g;
  insert into watchbill.waits (task, step, anchor, pattern) select 1000000 + n, 'w', 'a', 'a' from g;
  insert into watchbill.dirty_keys (name, key) select 'filler', 'k' from g;
  analyze`;

/** These have a row for each node, name or singleton. */
const SMALL_TABLES = ["nodes", "task_types", "singletons"];

/** The scans of a plan that read a whole table, or that filter a whole index once for each row of a batch. */
function wastefulScans(plan, isRepeated = false): string[] {
  isRepeated ||= ["SubPlan", "Inner"].includes(plan["Parent Relationship"]);
  const isWasteful =
    plan["Node Type"] === "Seq Scan"
      ? !SMALL_TABLES.includes(plan["Relation Name"])
      : isRepeated && plan["Index Name"] && !plan["Index Cond"] && plan.Filter;
  const below = (plan.Plans ?? []).flatMap((child) => wastefulScans(child, isRepeated));
  return isWasteful ? [plan["Index Name"] ?? plan["Relation Name"], ...below] : below;
}

// A connection plans each statement once. A plan that reads a whole index looks as good as any while the tables are small.
describe.skipIf(!postgresUrl || isBehindPooler)("plans", () => {
  test.each([
    ["were made while the tables were empty", { fill: FILL, plansFirst: true, isAnalyzed: true }],
    ["were made before many queues opened", { fill: FILL_OPEN_QUEUES, plansFirst: true, isAnalyzed: true }],
    ["were made before the tables had statistics", { fill: FILL, plansFirst: true, isAnalyzed: false }],
    ["are made on large tables that have no statistics", { fill: FILL, plansFirst: false, isAnalyzed: false }],
    [
      "are made on large tables that have statistics",
      { fill: `${FILL}; analyze`, plansFirst: false, isAnalyzed: false },
    ],
    ["are made while all rows are alike", { fill: FILL_ALIKE, plansFirst: false, isAnalyzed: true }],
  ])("that %s read little of large tables", async (_, { fill, plansFirst, isAnalyzed }) => {
    const opened = await meteredStore("postgres");
    const { store, place, measure } = opened;
    async function runRound(round, watch) {
      for (const size of [1, 2]) await runEveryOperation(opened, `${round} ${size}`, size, watch);
      // The children are pinned, then unpinned and pruned.
      const mine = `name in ('job ${round} 2', 'child ${round} 2')`;
      await place.query(`update watchbill.tasks set ended_at = 1 where ${mine} and state = 'done'`);
      await watch("pin", () => untilFinished(store.prune));
      await place.query(`update watchbill.tasks set ended_at = 1 where ${mine}`);
      await watch("prune", () => untilFinished(store.prune));
      await watch("unpin", () => untilFinished(store.prune));
    }
    if (isAnalyzed) await place.query("vacuum analyze");
    if (plansFirst) await runRound("small", (_, act) => act());
    await place.query(fill);
    const wasteful: unknown[] = [];
    await runRound("large", async (operation, act) => {
      for (const { text, read } of (await measure(act)).flatMap(({ statements }) => statements))
        if (read > MOST_ROWS) wasteful.push({ operation, read, text });
    });
    expect(wasteful).toEqual([]);
  });

  // The planner is kept from reading whole tables by a penalty. A sort that it cannot avoid costs as much, and may cancel that out.
  test("that are made just after all tables were found empty search by index", async () => {
    const opened = await meteredStore("postgres");
    const texts = new Set<string>();
    for (const size of [1, 2])
      await runEveryOperation(opened, `${size}`, size, async (_, act) => {
        for (const { text } of (await opened.measure(act)).flatMap(({ statements }) => statements)) texts.add(text);
      });
    texts.delete("");
    const empty = await meteredStore("postgres");
    await empty.place.query("vacuum analyze");
    const scans: unknown[] = [];
    for (const text of texts) {
      const nulls = Array.from(new Set(text.match(/\$\d+/g)), () => "null");
      const statements = [
        `prepare planned as ${text}`,
        `explain (format json) execute planned${nulls.length > 0 ? `(${nulls.join()})` : ""}`,
        "deallocate planned",
      ];
      const [, plan] = await empty.database.run(() => atomically(statements.map(literal)), ENGINE_READ);
      const [{ Plan }] = JSON.parse(plan[0]["QUERY PLAN"] as string);
      for (const scan of wastefulScans(Plan)) scans.push({ scan, text });
    }
    expect(scans).toEqual([]);
  });
});
