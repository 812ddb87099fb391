import { closeSync, constants, openSync, realpathSync, statSync, writeSync } from "node:fs";

const BYTE = new Uint8Array(1);

/**
 * A file of one byte beside the store, which is overwritten after each commit so that other processes can watch it.
 * Watching SQLite's log is less exact: it changes many times in one commit, and always before readers can see that commit.
 *
 * The signal is only a hint, so every failure here is ignored. Polling then finds the commit.
 */
export class WakeFile {
  readonly #store: string;
  readonly path: string;
  /** Null if the file could not be opened, or has been closed. */
  #descriptor: number | null | undefined;

  constructor(store: string) {
    this.#store = realpathSync(store);
    this.path = `${this.#store}-wake`;
  }

  /** Creates the file if need be, with the store's own mode. */
  open(): void {
    if (this.#descriptor !== undefined) return;
    const { O_WRONLY, O_CREAT, O_NOFOLLOW } = constants;
    try {
      this.#descriptor = openSync(this.path, O_WRONLY | O_CREAT | O_NOFOLLOW, statSync(this.#store).mode & 0o666);
    } catch {
      this.#descriptor = null;
    }
  }

  signal(): void {
    this.open();
    try {
      if (this.#descriptor) writeSync(this.#descriptor, BYTE, 0, 1, 0);
    } catch {
      // The disk may be full.
    }
  }

  close(): void {
    if (this.#descriptor) closeSync(this.#descriptor);
    this.#descriptor = null;
  }
}
