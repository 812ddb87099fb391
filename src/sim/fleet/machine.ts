import type { NodeProcess } from "./node-process.js";
import type { Trouble } from "./store-link.js";

/** A place in the fleet. Its process is replaced whenever it ends. */
export interface Machine {
  readonly name: string;
  ip: string;
  storeTrouble: Trouble | undefined;
  /** How far its wall clock is from the truth. */
  skewMs: number;
  process: NodeProcess | undefined;
}
