// Phi accrual (Hayashibara et al.): phi = -log10 of the chance that a live peer's next heartbeat is this late.

export interface PhiSettings {
  /** `normal` is Akka's form, which is sharp on a steady rhythm. `exponential` is Cassandra's, which is patient. */
  readonly form: "normal" | "exponential";
  /** The rhythm that is assumed until one has been seen. */
  readonly intervalMs: number;
  /** Lateness that the normal form forgives outright. */
  readonly acceptablePauseMs: number;
  /** Longer intervals are outages. Learning from them would blunt the detector. */
  readonly longestSampleMs: number;
}

const WINDOW = 200;
const MIN_DEVIATION_MS = 100;
/** The normal form's approximation overflows soon after this. */
export const MAX_PHI = 300;

function normalPhi(silentMs: number, meanMs: number, deviationMs: number): number {
  const y = (silentMs - meanMs) / Math.max(deviationMs, MIN_DEVIATION_MS);
  const e = Math.exp(-y * (1.5976 + 0.070566 * y * y));
  const later = y > 0 ? e / (1 + e) : 1 - 1 / (1 + e);
  return Math.min(MAX_PHI, Math.abs(Math.log10(later)));
}

function exponentialPhi(silentMs: number, meanMs: number): number {
  return Math.min(MAX_PHI, silentMs / (meanMs * Math.LN10));
}

/** Measures one peer's silence. Judging it is the caller's business. */
export class PhiDetector {
  readonly #settings: PhiSettings;
  readonly #intervalsMs: number[] = [];
  #sum = 0;
  #sumOfSquares = 0;
  #lastMs: number;

  /** Starts as if a heartbeat had come at `nowMs`. */
  constructor(settings: PhiSettings, nowMs: number, intervalsMs = [0.75, 1.25].map((k) => k * settings.intervalMs)) {
    this.#settings = settings;
    this.#lastMs = nowMs;
    for (const intervalMs of intervalsMs) this.#record(intervalMs);
  }

  heartbeat(nowMs: number, awakeSinceMs = -Infinity): void {
    const intervalMs = nowMs - this.#lastMs;
    // Heartbeats that queued up during our own pause say nothing of the peer's rhythm.
    const isSample = this.#lastMs > awakeSinceMs && intervalMs <= this.#settings.longestSampleMs;
    if (isSample) this.#record(intervalMs);
    this.#lastMs = nowMs;
  }

  phi(nowMs: number, awakeSinceMs = -Infinity): number {
    const silentMs = Math.max(0, nowMs - Math.max(this.#lastMs, awakeSinceMs));
    const count = this.#intervalsMs.length;
    const meanMs = Math.max(1, this.#sum / count);
    if (this.#settings.form === "exponential") return exponentialPhi(silentMs, meanMs);
    const deviationMs = Math.sqrt(Math.max(0, this.#sumOfSquares / count - meanMs * meanMs));
    return normalPhi(silentMs, meanMs + this.#settings.acceptablePauseMs, deviationMs);
  }

  #record(intervalMs: number): void {
    const oldestMs = this.#intervalsMs.push(intervalMs) > WINDOW ? (this.#intervalsMs.shift() as number) : 0;
    this.#sum += intervalMs - oldestMs;
    this.#sumOfSquares += intervalMs * intervalMs - oldestMs * oldestMs;
  }
}
