import TinyQueue from "tinyqueue";
import type { Clock } from "../base/clock.js";
import { ignore } from "../base/ignore.js";

export interface Ticket {
  readonly position: number;
  /** Set once the step's outcome is ready for the handler, or the ticket is cancelled. */
  deliver: (() => void) | undefined;
}

/**
 * Gives a handler its steps' outcomes in the order of their positions, each in a turn of the event loop of its own.
 * Positions are recorded, so a race between steps has the same winner on every replay.
 */
export class ReplayOrder {
  readonly #clock: Clock;
  readonly #tickets = new TinyQueue<Ticket>([], (a, b) => a.position - b.position);
  #nextPosition = 0;
  #isScheduled = false;

  constructor(clock: Clock, recorded: Iterable<{ readonly position: number }>) {
    this.#clock = clock;
    for (const { position } of recorded) this.#nextPosition = Math.max(this.#nextPosition, position + 1);
  }

  nextPosition(): number {
    return this.#nextPosition++;
  }

  /** From now on, no later position is delivered before this one. */
  reserve(position: number): Ticket {
    const ticket = { position, deliver: undefined };
    this.#tickets.push(ticket);
    return ticket;
  }

  /** A replayed step always waits a turn, because the handler may be about to ask for an earlier one. */
  waitForTurn(ticket: Ticket, isReplay: boolean): Promise<void> | undefined {
    if (!isReplay && !this.#isScheduled && this.#tickets.length === 1) return void this.#tickets.pop();
    return new Promise((resolve) => this.#markReady(ticket, resolve));
  }

  cancel(ticket: Ticket): void {
    this.#markReady(ticket, ignore);
  }

  #markReady(ticket: Ticket, deliver: () => void): void {
    ticket.deliver = deliver;
    if (!this.#isScheduled) this.#scheduleNext();
  }

  #scheduleNext(): void {
    this.#isScheduled = true;
    this.#clock.defer(() => {
      this.#isScheduled = false;
      if (!this.#tickets.peek()?.deliver) return;
      this.#tickets.pop()?.deliver?.();
      if (this.#tickets.length > 0) this.#scheduleNext();
    });
  }
}
