import { Hono } from "hono";
import { WatchbillError } from "../base/errors.js";
import { callable, checkOptions, invalidOption } from "../base/options.js";
import type { Client } from "../client/types.js";
import { createDashboard } from "./app.js";
import { Monitor } from "../monitoring/monitor.js";
import { checkToken } from "./options.js";
import { type HasDashboardSource, SOURCE } from "./source.js";

export interface DashboardOptions {
  /** The path at which requests reach the handler, such as `/admin/tasks`. Default: `/`. */
  basePath?: string;
  /** The page asks for it, and sends it with every request. */
  token?: string;
  /** Your own check, made for every request. Only `true` lets it in. */
  authorize?: (request: Request) => boolean | Promise<boolean>;
}

/**
 * The dashboard as a fetch handler, for a server of your own. Throws `INVALID_OPTION` if it has neither `token` nor
 * `authorize`.
 *
 * @example
 * ```ts
 * import { connect } from "watchbill";
 * import { dashboard } from "watchbill/dashboard";
 *
 * declare function isAdmin(request: Request): Promise<boolean>;
 * const handler = dashboard(connect(), { basePath: "/admin/tasks", authorize: isAdmin });
 *
 * // In Next.js, as app/admin/tasks/[[...path]]/route.ts:
 * export { handler as GET, handler as POST };
 * ```
 */
export function dashboard(client: Client, options: DashboardOptions): (request: Request) => Promise<Response> {
  const provided = (client as Partial<HasDashboardSource> | undefined)?.[SOURCE]?.();
  if (!provided) throw invalidOption("client", client, "what `connect()` or `start()` gave");
  checkOptions("dashboard", options ?? {}, { basePath: "value", token: "value", authorize: "function" });
  const { basePath = "/", token, authorize } = options ?? {};
  if (typeof basePath !== "string" || !/^(\/[\w.~@-]+)*\/?$/.test(basePath))
    throw invalidOption("basePath", basePath, 'a plain path that begins with a slash, such as "/admin/tasks"');
  if (token === undefined && authorize === undefined) {
    throw new WatchbillError("INVALID_OPTION", {
      message: "A dashboard in your own server would let anybody who can reach it read and cancel tasks.",
      remedy: "Give it a `token`, or an `authorize` function. If your own middleware guards it, use `() => true`.",
    });
  }
  const auth = {
    token: token === undefined ? undefined : checkToken(token),
    authorize: authorize === undefined ? undefined : callable("authorize", authorize),
  };
  const source =
    "access" in provided ? { client, monitor: new Monitor(provided.access), gossipMembers: () => [] } : provided;
  const app = new Hono({ strict: false }).route(basePath.replace(/(?<=.)\/$/, ""), createDashboard(source, auth));
  return async (request) => app.fetch(request);
}
