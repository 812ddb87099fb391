import { deferred } from "../../base/deferred.js";
import { dashboardLink } from "../../http/auth/generated-token.js";
import type { Server } from "../../http/server.js";
import { nameSome, paint, plural, safe, safeLines } from "../output/text.js";
import type { Serving } from "./messages.js";
import { type PoolSettings, WorkerPool } from "./pool.js";

/** Prints an event: as JSON with its facts, or as text. */
export type Tell = (event: string, facts: object, text: string) => void;

/** The workers of `watchbill run` on one version of the code, with their HTTP server. */
export class Fleet {
  readonly pool: WorkerPool;
  /** How many workers have ended unexpectedly. */
  lost = 0;
  readonly #cannotServe = deferred<never>();
  readonly #tell: Tell;
  #server: Promise<Server | void> | undefined;

  constructor(settings: PoolSettings, needsToken: boolean, tell: Tell) {
    this.#tell = tell;
    this.pool = new WorkerPool(settings);
    this.pool.events.on("ready", ({ id, pid, node, server, ...serving }) => {
      if (!this.#server) tell("serving", serving, describe(serving));
      tell("ready", { worker: id, pid, node }, `${id} is ready ${paint("dim", `(pid ${pid}, ${node})`)}`);
      this.#server ??= this.#serveHttp(server, needsToken).catch(this.#cannotServe.reject);
    });
    this.pool.events.on("lost", ({ id, pid, why }) => {
      this.lost++;
      tell("lost", { worker: id, pid, why }, paint("yellow", `${id} (pid ${pid}) ${safeLines(why)}`));
    });
  }

  /** Starts the workers, and then gives what `afterStart` gives. Rejects as soon as they cannot go on. */
  run<Result = never>(afterStart: () => Promise<Result> = () => this.pool.failed): Promise<Result> {
    return Promise.race([this.pool.start().then(afterStart), this.pool.failed, this.#cannotServe.promise]);
  }

  /** Drains the workers, and gives how many had to be killed instead. */
  async stop(): Promise<number> {
    const killed = await this.pool.stop();
    // The server stops last, so that probes see a drain, and not a refused connection.
    await (await this.#server)?.stop();
    return killed;
  }

  async #serveHttp(options: Serving["server"], needsToken: boolean): Promise<Server | undefined> {
    if (!options) return undefined;
    const { serveFleet } = await import("../../node/serve-fleet.js");
    const http = needsToken ? options.http : { ...options.http, token: false as const };
    const server = await serveFleet({ ...options, http, ask: (question) => this.pool.ask(question) });
    const link = dashboardLink(server.url, http);
    this.#tell("http", { url: server.url, link }, `The dashboard is at ${link}`);
    return server;
  }
}

function describe({ tasks, singletons, store }: Pick<Serving, "tasks" | "singletons" | "store">): string {
  const some = (noun: string, names: readonly string[]): string[] =>
    names.length === 0 ? [] : [`${plural(names.length, noun)} (${nameSome(names)})`];
  return `Running ${[...some("task", tasks), ...some("singleton", singletons)].join(" and ") || "no task"} on ${safe(store)}`;
}
