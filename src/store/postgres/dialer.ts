import type { Clock } from "../../base/clock.js";
import { hasCode } from "../../base/errors.js";
import { refusedByStore, stopped } from "../database.js";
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
  readonly #urlOf = new WeakMap<Connection, string>();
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
        if (errors.length > 0) this.#urls = [url, ...this.#others(url)];
        this.#urlOf.set(connection, url);
        return connection;
      } catch (error) {
        errors.push(toStoreError(this.location, error));
      }
    }
    throw errors.find((error) => hasCode(error, "STORE_UNAVAILABLE")) ?? errors[0];
  }

  /** A primary that has lost its standbys answers everything but a commit, and another may have been promoted. */
  tryOthersBefore(connection: Connection): void {
    const url = this.#urlOf.get(connection) as string;
    this.#urls = [...this.#others(url), url];
  }

  #others(url: string): string[] {
    return this.#urls.filter((other) => other !== url);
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
    let connection: Connection;
    try {
      connection = new Connection(new pg.Client(settings), this.#clock);
    } catch (error) {
      // The URL is malformed, or names a certificate that cannot be read.
      throw refusedByStore(this.location, error as Error);
    }
    this.#dialling.add(connection);
    await connection.open().finally(() => this.#dialling.delete(connection));
    return connection;
  }

  close(): void {
    this.#closed = true;
    for (const connection of this.#dialling) connection.destroy(stopped());
  }
}
