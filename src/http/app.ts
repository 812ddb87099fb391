import { Hono } from "hono";
import { type ErrorCode, WatchbillError } from "../base/errors.js";
import { createApi } from "./api/routes.js";
import type { ApiError } from "./api/types.js";
import { checkRequest, type AuthRules, requireToken } from "./auth/middleware.js";
import { CONTENT_SECURITY_POLICY, PAGE } from "./page.js";
import { storeFailure } from "../monitoring/diagnosis/problems.js";
import type { DashboardSource } from "./source.js";

/** The HTTP status for each error code. Any other WatchbillError is a store failure, which may be temporary: 503. */
const STATUS: Partial<Record<ErrorCode, 400 | 404 | 409>> = {
  INVALID_INPUT: 400,
  VALUE_TOO_LARGE: 400,
  INVALID_OPTION: 400,
  NOT_STORABLE: 400,
  NOT_FOUND: 404,
  MAINTENANCE: 409,
  TASK_ENDED: 409,
  MAILBOX_FULL: 409,
  QUEUE_FULL: 409,
  SPACE_FULL: 409,
};

/** The dashboard's page and its API. The page finds the API by its own address, so it works under any path. */
export function createDashboard(source: DashboardSource, auth: AuthRules): Hono {
  return new Hono()
    .use(async (c, next) => {
      c.header("cache-control", "no-store");
      c.header("x-content-type-options", "nosniff");
      await next();
    })
    .use(checkRequest(auth))
    .get("/", (c) =>
      c.html(PAGE, 200, { "content-security-policy": CONTENT_SECURITY_POLICY, "referrer-policy": "same-origin" }),
    )
    .use(requireToken(auth))
    .route("/api", createApi(source))
    .onError((error, c) => {
      if (!(error instanceof WatchbillError)) {
        process.emitWarning(error);
        return c.json({ message: "The request failed.", remedy: "The server's log says why." } satisfies ApiError, 500);
      }
      const { message, remedy } = storeFailure(error);
      return c.json({ message, remedy } satisfies ApiError, STATUS[error.code] ?? 503);
    });
}
