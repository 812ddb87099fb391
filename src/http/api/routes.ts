import type { Hono } from "hono";
import type { DashboardSource } from "../source.js";
import { Router } from "./router.js";
import { bulkRoutes } from "./routes/bulk.js";
import { fleetRoutes } from "./routes/fleet.js";
import { limitRoutes } from "./routes/limits.js";
import { listRoutes } from "./routes/lists.js";
import { overviewRoutes } from "./routes/overview.js";
import { scheduleRoutes } from "./routes/schedules.js";
import { spaceRoutes } from "./routes/spaces.js";
import { taskActionRoutes } from "./routes/task-actions.js";
import { taskRoutes } from "./routes/task.js";

const ROUTES = [
  overviewRoutes,
  fleetRoutes,
  listRoutes,
  taskRoutes,
  taskActionRoutes,
  bulkRoutes,
  scheduleRoutes,
  limitRoutes,
  spaceRoutes,
];

/** The dashboard's JSON API. */
export function createApi(source: DashboardSource): Hono {
  const router = new Router(source.monitor);
  for (const addRoutes of ROUTES) addRoutes(router, source);
  return router.app;
}
