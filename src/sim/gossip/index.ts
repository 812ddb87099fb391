import { bandwidth } from "./experiments/bandwidth.js";
import { convergence } from "./experiments/convergence.js";
import { faults } from "./experiments/faults.js";
import { flapping } from "./experiments/flapping.js";
import { loss } from "./experiments/loss.js";
import { overlay, views } from "./experiments/overlay.js";
import { phi } from "./experiments/phi.js";
import { zones } from "./experiments/zones.js";

export { toSvg } from "./plot.js";
export type { Row } from "./report.js";

export const EXPERIMENTS = { faults, loss, flapping, convergence, overlay, bandwidth, phi, zones, views } as const;
