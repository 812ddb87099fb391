import { realClock } from "../../base/clock.js";
import { shorten } from "../../base/shorten.js";
import { formatCount } from "./text.js";

const QUIET_MS = 300;
const REDRAW_MS = 80;
const PIPED_EVERY_MS = 2000;
const CLEAR_LINE = "\r\x1b[K";

export function bar(fraction: number, width = 24): string {
  const filled = Math.floor(Math.min(1, Math.max(0, fraction)) * width);
  return "█".repeat(filled) + "░".repeat(width - filled);
}

/**
 * Progress on standard error: one line that is redrawn in a terminal, and a line now and then in a pipe. Quick work
 * shows none. It has no timer, so it also works from a loop that never yields.
 */
export class Progress {
  readonly #isTerminal = process.stderr.isTTY;
  #nextAt = realClock.now() + (this.#isTerminal ? QUIET_MS : PIPED_EVERY_MS);
  #isDrawn = false;

  update(label: string, done: number, total?: number): void {
    const now = realClock.now();
    if (now < this.#nextAt) return;
    this.#nextAt = now + (this.#isTerminal ? REDRAW_MS : PIPED_EVERY_MS);
    const amount = total === undefined ? formatCount(done) : `${formatCount(done)} of ${formatCount(total)}`;
    if (!this.#isTerminal) return void process.stderr.write(`${label}: ${amount}\n`);
    const line = [label, total && bar(done / total), amount].filter(Boolean).join("  ");
    process.stderr.write(CLEAR_LINE + shorten(line, (process.stderr.columns || 80) - 1));
    this.#isDrawn = true;
  }

  /** Shows a message for one long step that has no measurable progress. */
  announce(text: string): void {
    this.clear();
    process.stderr.write(this.#isTerminal ? text : `${text}\n`);
    this.#isDrawn = this.#isTerminal;
  }

  /** Call before printing anything else. */
  clear(): void {
    if (this.#isDrawn) process.stderr.write(CLEAR_LINE);
    this.#isDrawn = false;
  }
}
