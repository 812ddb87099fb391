export async function countRows(store, rows) {
  const [{ found }] = await store.query(`select count(*) as found from ${rows}`);
  return Number(found);
}

export async function hasRows(store, rows) {
  return (await store.query(`select 1 from ${rows} limit 1`)).length > 0;
}

// The ledger is the application's own table, to which a job adds one row. It lives in the queue's store.

export async function createLedger(store) {
  if (store.kind !== "redis") await store.query("create table ledger (job integer not null)");
}

export const countLedger = (store) =>
  store.kind === "redis" ? store.client.llen("ledger") : countRows(store, "ledger");

/** For `pg`. It has a name, so that it is prepared once. */
export const ledgerInsert = (job) => ({ name: "ledger", text: "insert into ledger values ($1)", values: [job] });
