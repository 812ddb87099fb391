import { createHash, timingSafeEqual } from "node:crypto";
import type { Context, MiddlewareHandler } from "hono";
import { parseAddress } from "../../cluster/address.js";
import type { ApiError } from "../api/types.js";
import { isLoopbackHost } from "../options.js";
import { refusalPage } from "./refusal-page.js";

/** Who may use a server. With neither `token` nor `authorize`, it is on loopback, and any local user may. */
export interface AuthRules {
  readonly token?: string | undefined;
  readonly authorize?: ((request: Request) => boolean | Promise<boolean>) | undefined;
  /** Paths that need no token when the request names the server as localhost. */
  readonly openOnLoopback?: readonly string[] | undefined;
}

const digest = (text: string): Buffer => createHash("sha256").update(text).digest();

function refuse(c: Context, status: 401 | 403, message: string, remedy: string): Response | Promise<Response> {
  if (status === 403 && c.req.header("accept")?.includes("text/html")) return refusalPage(c, message, remedy);
  const headers = status === 401 ? { "www-authenticate": "Bearer" } : undefined;
  return c.json({ message, remedy } satisfies ApiError, status, headers);
}

/**
 * Applies `authorize` and the Host and Origin checks, also to the HTML page. The page needs no token: it asks for one.
 */
export function checkRequest({ token, authorize }: AuthRules): MiddlewareHandler {
  return async (c, next) => {
    if (authorize && (await authorize(c.req.raw)) !== true)
      return refuse(c, 403, "You may not see this dashboard.", "Sign in to the application that serves it.");
    if (!authorize && !token && !namesLoopback(c))
      return refuse(
        c,
        403,
        "Without a token, this server answers only as localhost.",
        "Use that name, or set a token.",
      );
    if (c.req.method !== "GET" && c.req.method !== "HEAD" && isCrossOrigin(c))
      return refuse(c, 403, "The request came from another site's page.", "Use the dashboard's own page.");
    return next();
  };
}

/** Prevents DNS rebinding: a site that points its own name at 127.0.0.1 would count as the same origin. */
function namesLoopback(c: Context): boolean {
  return isLoopbackHost(parseAddress(new URL(c.req.url).host)?.host ?? "");
}

function isCrossOrigin(c: Context): boolean {
  // Sec-Fetch-Site stays right behind a proxy that rewrites Host. Browsers omit it over plain HTTP to another machine.
  const site = c.req.header("sec-fetch-site");
  if (site !== undefined) return site !== "same-origin";
  const origin = c.req.header("origin");
  if (origin === undefined) return false;
  // A proxy may have rewritten Host, so the page names its origin in a header of its own. Another site's page cannot send
  // that header without a preflight, which this server never grants.
  if (c.req.header("x-watchbill-origin") === origin) return false;
  return URL.parse(origin)?.host !== (c.req.header("host") ?? new URL(c.req.url).host);
}

export function requireToken({ token, openOnLoopback }: AuthRules): MiddlewareHandler {
  const expected = token === undefined ? undefined : digest(token);
  return async (c, next) => {
    if (openOnLoopback?.includes(c.req.path) && namesLoopback(c)) return next();
    const [, given = ""] = /^Bearer +(\S+)$/i.exec(c.req.header("authorization") ?? "") ?? [];
    if (!expected || timingSafeEqual(digest(given), expected)) return next();
    const message = given ? "That token is wrong." : "This needs a token.";
    return refuse(c, 401, message, "Send the right one, as `Authorization: Bearer <token>`.");
  };
}
