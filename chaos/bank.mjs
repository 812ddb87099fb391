// The work under test. Nothing in it is idempotent, so whatever Watchbill repeats or drops shows in the books.
import { randomInt, randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { singleton, sql, task } from "watchbill";

const ACCOUNTS = 40;
const BUSY_ACCOUNTS = 4;
const ESCROW_DAYS = 7;
const options = { backoff: { initial: 50, max: 1000 } };

/** The context tells the harness of each run of a step, and lets it freeze the process inside a transaction. */
async function move({ source, target, amount }, run, between) {
  const receipt = await run.step("authorise", async ({ signal }) => {
    run.context.report({ type: "ran", task: run.id, step: "authorise", fence: run.fence });
    await sleep(randomInt(100), undefined, { signal });
    return randomUUID();
  });
  await run.transaction("debit", async (tx) => {
    await tx.sql`update accounts set balance = balance - ${amount} where id = ${source}`;
    await tx.sql`insert into ledger values (${run.id}, 'debit', ${source}, ${-amount}, ${receipt}, ${run.fence})`;
    await run.context.insideTransaction();
    await sleep(randomInt(30));
    if (randomInt(50) === 0) throw new Error("The bank's mainframe hiccupped.");
  });
  await between?.();
  await run.write(
    "credit",
    sql`update accounts set balance = balance + ${amount} where id = ${target}`,
    sql`insert into ledger values (${run.id}, 'credit', ${target}, ${amount}, ${receipt}, ${run.fence})`,
  );
  return receipt;
}

const transfer = task("transfer", options, (order, run) =>
  move(order, run, () => order.amount % 4 === 0 && run.sleep("clearing", 700)),
);

/** One at a time for each account, and three in the whole fleet. */
const withdrawal = task(
  "withdrawal",
  { ...options, key: ({ source }) => `account ${source}`, concurrencyPerKey: 1, concurrency: 3 },
  (order, run) => move(order, run, () => run.step("count notes", () => sleep(400))),
);

/**
 * Long enough that a worker always has something to lose. It ignores its signal and waits between its steps, so the
 * first thing that an old holder tries is a write of ours, and only the fence stops it.
 */
const escrow = task("escrow", options, (order, run) =>
  move(order, run, async () => {
    for (let day = 0; day < ESCROW_DAYS; day++) {
      let waitMs = 0;
      await run.transaction(`morning ${day}`, async (tx) => {
        // A step that is only replayed does not get here.
        waitMs = 1000;
        await tx.sql`insert into checks values (${run.id}, ${2 * day}, ${run.fence})`;
      });
      await sleep(waitMs);
      await run.write(`evening ${day}`, sql`insert into checks values (${run.id}, ${2 * day + 1}, ${run.fence})`);
      await sleep(waitMs);
    }
  }),
);

const payroll = task("payroll", options, async (orders, run) => {
  const items = orders.map((input) => ({ input }));
  const settled = await run.join("paid", await run.spawnMany("pay", transfer, items));
  return settled.filter(({ status }) => status === "fulfilled").length;
});

/** Reads, waits, then writes, and takes no lock: two holders at once would both write the same number. */
const bookkeeper = singleton("bookkeeper", async ({ signal, fence, transaction }) => {
  while (!signal.aborted) {
    await transaction(async (tx) => {
      const [{ last }] = await tx.sql`select coalesce(max(number), 0) as last from statements`;
      await sleep(300);
      await tx.sql`insert into statements values (${last + 1}, ${fence})`;
    });
  }
});

export const tasks = [transfer, withdrawal, escrow, payroll];
export const singletons = [bookkeeper];

function newOrder(sources = ACCOUNTS) {
  return { source: randomInt(sources), target: randomInt(ACCOUNTS), amount: randomInt(1, 100) };
}

const MIX = [escrow, transfer, withdrawal, transfer, transfer, withdrawal, payroll, transfer, withdrawal, transfer];

/** The task and input of a teller's next enqueue. */
export function nextRequest(count) {
  const kind = MIX[count % MIX.length];
  if (kind === payroll) return [kind, [newOrder(), newOrder(), newOrder()]];
  return [kind, newOrder(kind === withdrawal ? BUSY_ACCOUNTS : ACCOUNTS)];
}
