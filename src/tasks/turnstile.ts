import TinyQueue from "tinyqueue";
import type { Clock } from "../base/clock.js";

export interface Ticket {
  readonly position: number;
  /** Set once its step is ready to be told, or is not going to be. */
  pass: (() => void) | undefined;
}

/**
 * Tells a handler its steps' outcomes in the order of their positions, each in a turn of the event loop of its own.
 * Positions are recorded, so a race between steps has the same winner on every replay.
 */
export class Turnstile {
  readonly #clock: Clock;
  readonly #tickets = new TinyQueue<Ticket>([], (a, b) => a.position - b.position);
  #turning = false;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** From now on, no later position passes before this one. */
  reserve(position: number): Ticket {
    const ticket = { position, pass: undefined };
    this.#tickets.push(ticket);
    return ticket;
  }

  /** A replayed step always waits a turn: the handler may be about to ask for an earlier one. */
  wait(ticket: Ticket, isReplay: boolean): Promise<void> | undefined {
    if (!isReplay && !this.#turning && this.#tickets.length === 1) return void this.#tickets.pop();
    return new Promise((resolve) => this.#ready(ticket, resolve));
  }

  giveUp(ticket: Ticket): void {
    this.#ready(ticket, () => {});
  }

  #ready(ticket: Ticket, pass: () => void): void {
    ticket.pass = pass;
    if (!this.#turning) this.#turnLater();
  }

  #turnLater(): void {
    this.#turning = true;
    this.#clock.defer(() => {
      this.#turning = false;
      if (!this.#tickets.peek()?.pass) return;
      this.#tickets.pop()?.pass?.();
      if (this.#tickets.length > 0) this.#turnLater();
    });
  }
}
