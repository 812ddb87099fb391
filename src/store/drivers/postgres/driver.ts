// Every use of a private part of `pg` is in this file or in pipeline.ts, and `checkDriver` looks for each of them.
import type pg from "pg";
import { explainMissingRequire } from "../../../base/bundled.js";
import { WatchbillError } from "../../../base/errors.js";
import { Pipeline } from "./pipeline.js";
import { answerChallenge } from "./scram.js";

export type ToWire = (value: unknown) => string | Buffer | null;

export interface Driver {
  newClient(config: pg.ClientConfig): pg.Client;
  /** Turns a bound value into the form in which `pg` would send it. */
  readonly toWire: ToWire;
}

interface ClientInternals {
  readonly processID: number | null;
  readonly readyForQuery?: boolean;
  readonly saslSession: { readonly clientNonce: string };
  readonly connection: pg.Connection & { sendSCRAMClientFinalMessage(response: string): void };
  readonly _queryQueue: pg.Submittable[];
  _pulseQueryQueue(): void;
  _handleAuthSASLContinue(message: { data: string }): void;
}

const internalsOf = (client: pg.Client): ClientInternals => client as unknown as ClientInternals;

const CLIENT_METHODS = ["_pulseQueryQueue", "_handleAuthSASLContinue"];
const WIRE_METHODS = "parse bind describe execute close sync sendCopyFail sendSCRAMClientFinalMessage".split(" ");
/** Called only for a statement with a row limit, which a pipeline never sets. */
const UNUSED_HANDLER = "handlePortalSuspended";

let loading: Promise<Driver> | undefined;

export function loadDriver(): Promise<Driver> {
  loading ??= import("pg").then(
    ({ default: module }) => ({
      toWire: checkDriver(module),
      newClient: (config) => withSynchronousScram(new module.Client(config)),
    }),
    explainMissingRequire,
  );
  return loading;
}

/** A release of `pg` that has changed what we rely on must fail here, and not later inside a socket's handler. */
function checkDriver(module: typeof pg): ToWire {
  const client = new module.Client({ ssl: true });
  const { connection, _queryQueue: queue } = internalsOf(client);
  const toWire = (module as { utils?: { prepareValue?: ToWire } }).utils?.prepareValue;
  const handlers = Object.getOwnPropertyNames(module.Query.prototype).filter(
    (name) => name.startsWith("handle") && name !== UNUSED_HANDLER,
  );
  const lacks = (object: object | undefined) => (name: string) => typeof Reflect.get(object ?? {}, name) !== "function";
  const changed = [
    ...CLIENT_METHODS.filter(lacks(client)).map((name) => `Client.${name}`),
    ...WIRE_METHODS.filter(lacks(connection)).map((name) => `Connection.${name}`),
    ...handlers.filter(lacks(Pipeline.prototype)).map((name) => `Query.${name}`),
    ...(Array.isArray(queue) ? [] : ["Client._queryQueue"]),
    ...("processID" in client ? [] : ["Client.processID"]),
    ...(connection?.stream ? [] : ["Connection.stream"]),
    ...(toWire ? [] : ["utils.prepareValue"]),
  ];
  if (changed.length === 0) return toWire as ToWire;
  throw new WatchbillError("DRIVER_UNSUPPORTED", {
    message: `The installed \`pg\` differs from the one that Watchbill was built for, in ${changed.join(", ")}.`,
    remedy: "Upgrade watchbill, or pin `pg` to 8.23. NODE_PG_FORCE_NATIVE must not be set.",
    details: { changed },
  });
}

/** Computes this client's SCRAM proof without libuv's thread pool. The driver still begins the exchange and checks the server's signature. */
function withSynchronousScram(client: pg.Client): pg.Client {
  const internals = internalsOf(client);
  internals._handleAuthSASLContinue = ({ data }) => {
    try {
      const answer = answerChallenge(client.password, internals.saslSession.clientNonce, data);
      Object.assign(internals.saslSession, answer, { message: "SASLResponse" });
      internals.connection.sendSCRAMClientFinalMessage(answer.response);
    } catch (error) {
      internals.connection.emit("error", error);
    }
  };
  return client;
}

/** The backend process id that the server sent at login. A pooler makes one up, and RDS Proxy gives none. */
export const announcedPid = (client: pg.Client): number | null => internalsOf(client).processID;

// A caller's client may be of any release of `pg`, or only look like one, so these two do without the parts that it lacks.

/** Whether the client has sent a query, and not yet had its whole reply. */
export const isBusy = (client: pg.Client): boolean => internalsOf(client).readyForQuery === false;

export function onTransactionEnd(client: pg.Client, listener: () => void): void {
  client.connection?.on?.("readyForQuery", ({ status }) => status === "I" && listener());
}

/**
 * Does what `client.query` does, bypassing any tracer that has wrapped it. A tracer would make a span of every poll and
 * heartbeat, and may change `application_name`, by which peers find this node's connections.
 */
export function submitUntraced(client: pg.Client, pipeline: Pipeline): void {
  const internals = internalsOf(client);
  internals._queryQueue.push(pipeline);
  internals._pulseQueryQueue();
}
