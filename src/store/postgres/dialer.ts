import type { Clock } from "../../base/clock.js";
import { hasCode } from "../../base/errors.js";
import { stopped } from "../database.js";
import { Connection } from "./connection.js";
import { toStoreError } from "./errors.js";
import { redact, urlsByHost } from "./url.js";

/** Opens connections to whichever host of a URL takes writes. */
export class Dialer {
  readonly location: string;
  /** The host that answered last comes first. */
  #urls: string[];
  readonly #name: string;
  readonly #clock: Clock;
  readonly #dialling = new Set<Connection>();
  #closed = false;

  constructor(url: string, name: string, clock: Clock) {
    this.location = redact(url);
    this.#urls = urlsByHost(url);
    this.#name = name;
    this.#clock = clock;
  }

  async dial(): Promise<Connection> {
    const errors = [];
    for (const url of this.#urls) {
      try {
        const connection = await this.#dialOne(url);
        this.#urls = [url, ...this.#urls.filter((other) => other !== url)];
        return connection;
      } catch (error) {
        errors.push(toStoreError(this.location, error));
      }
    }
    throw errors.find((error) => hasCode(error, "STORE_UNAVAILABLE")) ?? errors[0];
  }

  async #dialOne(connectionString: string): Promise<Connection> {
    const { default: pg } = await import("pg");
    if (this.#closed) throw stopped();
    // Nothing else is set at start-up, because a pooler refuses parameters that it does not know.
    const settings = {
      connectionString,
      application_name: this.#name,
      keepAlive: true,
      keepAliveInitialDelayMillis: 10_000,
    };
    const connection = new Connection(new pg.Client(settings), this.#clock);
    this.#dialling.add(connection);
    await connection.open().finally(() => this.#dialling.delete(connection));
    return connection;
  }

  close(): void {
    this.#closed = true;
    for (const connection of this.#dialling) connection.destroy(stopped());
  }
}
