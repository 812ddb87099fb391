import { onBothStores, ourCases } from "../harness/cases.mjs";

export const about = "The import, and start() on a migrated store, in a fresh process";

export const cases = ourCases();

export const columns = { startMs: "start(), ms", importMs: "import, ms" };

export async function measure(entry, lab) {
  const store = await lab.copyOf("migrated", entry.store, (empty, loading) => loading.producer(entry, empty));
  return lab.child("startup").call("timeStartUp", store.location);
}

export const targets = (lookUp) => [
  { name: 'import "watchbill", ms', value: lookUp("importMs"), atMost: 100 },
  ...onBothStores((store) => [{ name: "start(), ms", value: lookUp("startMs", store), atMost: 500 }]),
];
