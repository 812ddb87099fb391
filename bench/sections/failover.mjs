import { onBothStores, ourCases } from "../harness/cases.mjs";
import { INTERRUPTION_COLUMNS, interrupt, SIGNALS } from "../harness/interruption.mjs";

export const about = "One of three nodes is killed or frozen in the middle of a task, with gossip and without";

const LIMITS_MS = {
  gossip: { SIGKILL: 250, SIGSTOP: 5000 },
  "no-gossip": { SIGKILL: 2000, SIGSTOP: 12_000 },
};

// The longest waits begin first.
export const cases = SIGNALS.flatMap((signal) =>
  ourCases({ variant: ["no-gossip", "gossip"] }).map((entry) => ({
    ...entry,
    signal,
    settings: { gossip: entry.variant === "gossip" },
    mostlyWaits: true,
  })),
);

export const columns = INTERRUPTION_COLUMNS;

export const measure = (entry, lab) => interrupt(entry, lab, { fleetSize: 3, patienceMs: 30_000 });

export const targets = (lookUp) =>
  onBothStores((store) =>
    Object.entries(LIMITS_MS).flatMap(([variant, limits]) =>
      Object.entries(limits).map(([signal, atMost]) => ({
        name: `${signal} to the successor, ${variant}, ms`,
        value: lookUp("takeoverMs", store, variant, signal),
        atMost,
      })),
    ),
  );
