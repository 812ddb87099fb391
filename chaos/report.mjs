import { readFileSync } from "node:fs";

const SHOWN = 10;

const TOTALS = `
  select (select count(*) from faults) as faults, (select count(*) from watchbill.tasks) as tasks,
    (select count(*) from ledger) as "ledger entries",
    (select count(*) from watchbill.evictions where grounds <> 'left') as evictions,
    (select count(*) from watchbill.events where kind = 'taken-over') as "tasks taken over",
    (select count(*) from watchbill.events where kind = 'refused') as "late writes refused",
    (select count(distinct fence) from statements) as "terms of the singleton"`;

const BY_FAULT = `
  select f.name, f.count as struck, count(t.name) as alone, count(t.seconds) as moved,
    round(percentile_cont(0.5) within group (order by t.seconds)::numeric, 2) as median, round(max(t.seconds), 2) as worst
  from (select name, count(*) from faults group by name) f left join takeovers t using (name)
  group by f.name, f.count order by f.name`;

/** Prints the figures and the audit, and says whether the audit passed. */
export async function report(query) {
  const line = (name, ...cells) =>
    console.log(name.padEnd(32) + cells.map((cell) => (cell ?? "").padStart(10)).join(""));
  line("\nFault ", "struck", "alone", "moved", "median s", "worst s");
  for (const row of await query(BY_FAULT)) line(...Object.values(row));
  const [totals] = await query(TOTALS);
  const counted = Object.entries(totals).map(([what, count]) => `${count} ${what}`);
  console.log(`\n${counted.join(", ")}.\n`);

  const checks = [...readFileSync(new URL("audit.sql", import.meta.url), "utf8").matchAll(/^-- (.+)\n(\w[^;]*);/gm)];
  let failed = 0;
  for (const [, title, text] of checks) {
    const breaches = await query(text);
    console.log(`${breaches.length === 0 ? "ok  " : "FAIL"}  ${title}`);
    for (const row of breaches.slice(0, SHOWN)) console.log(`        ${JSON.stringify(row)}`);
    if (breaches.length > SHOWN) console.log(`        and ${breaches.length - SHOWN} more`);
    if (breaches.length > 0) failed++;
  }
  console.log(`\nchaos: ${checks.length - failed} passed, ${failed} failed`);
  return failed === 0;
}
