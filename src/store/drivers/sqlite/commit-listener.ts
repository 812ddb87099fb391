import { type FSWatcher, watch } from "node:fs";
import type { Clock } from "../../../base/clock.js";
import { inEmptyContext } from "../../../base/empty-context.js";
import type { WakeFile } from "./wake-file.js";

/** The usual interval between checks. It is longer once file events are known to arrive, which saves idle CPU. */
const POLL_MS = { unwatched: 40, watched: 250 } as const;
/** After a file event, checks follow at intervals that double. The log is watched again when they have reached this. */
const QUIET_MS = 8;
/** Each report is followed by a gap of some multiple of what it cost, so that a stream of commits cannot keep a process busy. */
const GAP = { perCost: 4, leastMs: 1, mostMs: 40 } as const;
/** How much unused gap may be saved up, so that a few commits in quick succession are each reported at once. */
const SAVED_GAP_MS = 10;
/** A client that has read nothing for this long is waiting for nothing. A node reads every second. */
const UNUSED_MS = 3000;

export interface CommitListenerParts {
  readonly wakeFile: WakeFile;
  readonly logPath: string;
  /** Gives a value that changes with each commit by another connection. */
  readonly readVersion: () => unknown;
  readonly onCommit: () => void;
  readonly clock: Clock;
}

/**
 * Reports other connections' commits. File events say when to check, and polling covers those that are lost.
 *
 * - Watchbill's own writers signal through the wake file, once their commit is visible.
 * - Other programs only write to the log. That watch is dropped at its first event, because a busy store would raise tens
 *   of thousands a second, and a few quick checks wait for the commit instead.
 *
 * On some systems a watch opens its file, and closing that would drop the process's locks. So the database and its `-shm`
 * file must never be watched. SQLite keeps no lock on the log. Nothing here keeps the process alive.
 */
export class CommitListener {
  readonly #parts: CommitListenerParts;
  #wakeWatch: FSWatcher | undefined;
  #logWatch: FSWatcher | undefined;
  #timer: NodeJS.Timeout | undefined;
  #delayMs = 0;
  #isActive = false;
  #hasSeenLogEvent = false;
  #usedAt = 0;
  #version: unknown;
  #nextReportAt = -Infinity;

  constructor(parts: CommitListenerParts) {
    this.#parts = parts;
  }

  /** Call before each read. It starts to listen, or goes on for a while longer. */
  keepActive(): void {
    this.#usedAt = this.#parts.clock.now();
    if (this.#isActive) return;
    this.#isActive = true;
    this.#parts.wakeFile.open();
    // The watches serve many callers, so they must not run in the async context of the first.
    inEmptyContext(() => {
      this.#wakeWatch = tryWatch(this.#parts.wakeFile.path, () => this.#onEvent());
      this.#checkIn(1);
    });
  }

  stop(): void {
    this.#isActive = false;
    clearTimeout(this.#timer);
    this.#wakeWatch?.close();
    this.#logWatch?.close();
    this.#wakeWatch = this.#logWatch = this.#timer = undefined;
  }

  #onEvent(): void {
    if (!this.#isActive) return;
    this.#logWatch?.close();
    this.#logWatch = undefined;
    if (this.#delayMs > 1) this.#checkIn(1);
    if (this.#gapLeftMs() <= 0) this.#check();
  }

  #onTimer(): void {
    if (this.#parts.clock.now() - this.#usedAt > UNUSED_MS) return this.stop();
    const gapMs = this.#gapLeftMs();
    if (gapMs > 0) return this.#checkIn(Math.ceil(gapMs));
    const hasCommitted = this.#check();
    if (!this.#isActive) return;
    const pollMs = this.#hasSeenLogEvent ? POLL_MS.watched : POLL_MS.unwatched;
    if (!this.#logWatch && (hasCommitted || this.#delayMs * 2 >= QUIET_MS)) {
      this.#logWatch = tryWatch(this.#parts.logPath, () => {
        this.#hasSeenLogEvent = true;
        this.#onEvent();
      });
      // Without a watch, only polling finds the commits of other programs.
      if (!this.#logWatch) this.#hasSeenLogEvent = false;
    }
    this.#checkIn(hasCommitted ? POLL_MS.unwatched : Math.min(pollMs, this.#delayMs * 2));
  }

  #checkIn(delayMs: number): void {
    clearTimeout(this.#timer);
    this.#delayMs = delayMs;
    // oxlint-disable-next-line no-restricted-globals -- the injected clock has no timers that let the process exit
    this.#timer = setTimeout(() => this.#onTimer(), delayMs).unref();
  }

  #gapLeftMs(): number {
    return this.#nextReportAt - this.#parts.clock.now();
  }

  #check(): boolean {
    const { readVersion, onCommit, clock } = this.#parts;
    const version = readVersion();
    if (version === this.#version) return false;
    this.#version = version;
    const reportedAt = clock.now();
    onCommit();
    // Listeners do their reading in deferred callbacks, which run before this one.
    clock.defer(() => {
      const gapMs = Math.min(GAP.mostMs, Math.max(GAP.leastMs, (clock.now() - reportedAt) * GAP.perCost));
      this.#nextReportAt = Math.max(this.#nextReportAt, reportedAt - SAVED_GAP_MS) + gapMs;
    });
    return true;
  }
}

/** Gives undefined if the file is missing, or the system has no watches left. */
function tryWatch(path: string, onEvent: () => void): FSWatcher | undefined {
  try {
    const watcher = watch(path, { persistent: false }, onEvent);
    return watcher.on("error", () => watcher.close());
  } catch {
    return undefined;
  }
}
