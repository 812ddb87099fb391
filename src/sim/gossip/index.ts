import type { Experiment } from "./report.js";

/** A loader for each experiment, so that `watchbill simulate gossip` imports only the one that it runs. */
export const EXPERIMENTS = {
  faults: async () => (await import("./experiments/faults.js")).faults,
  loss: async () => (await import("./experiments/loss.js")).loss,
  flapping: async () => (await import("./experiments/flapping.js")).flapping,
  election: async () => (await import("./experiments/election.js")).election,
  convergence: async () => (await import("./experiments/convergence.js")).convergence,
  overlay: async () => (await import("./experiments/overlay.js")).overlay,
  bandwidth: async () => (await import("./experiments/bandwidth.js")).bandwidth,
  piggyback: async () => (await import("./experiments/piggyback.js")).piggyback,
  phi: async () => (await import("./experiments/phi.js")).phi,
  zones: async () => (await import("./experiments/zones.js")).zones,
  views: async () => (await import("./experiments/overlay.js")).views,
} satisfies Record<string, () => Promise<Experiment>>;
