import { combinations } from "./numbers.mjs";

export const STORES = ["postgres", "sqlite"];

/** Watchbill on both its stores, with every combination of the other `choices`. */
export const ourCases = (choices = {}) => combinations({ contestant: ["watchbill"], store: STORES, ...choices });

/** The same targets for each store, with its name before theirs. */
export const onBothStores = (targetsOn) =>
  STORES.flatMap((store) =>
    targetsOn(store).map((target) => ({
      ...target,
      name: `${store === "postgres" ? "PostgreSQL" : "SQLite"}: ${target.name}`,
    })),
  );
