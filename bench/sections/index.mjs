export const GROUPS = {
  speed: ["drain", "enqueue", "latency", "distance"],
  features: ["features"],
  growth: ["backlog", "workers", "statements", "startup"],
  parts: ["failover", "idle", "tuples", "keys"],
  // These take long but use little CPU.
  waiting: ["takeover", "churn"],
};

/** The comparison with the peers. */
export const BY_DEFAULT = [...GROUPS.speed, "takeover"];

const names = Object.values(GROUPS).flat();

export const SECTIONS = Object.fromEntries(
  await Promise.all(names.map(async (name) => [name, await import(`./${name}.mjs`)])),
);
