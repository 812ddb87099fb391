import { dashboard } from "watchbill/dashboard";
import { jobs } from "../../../../lib/db";

let handler: ((request: Request) => Promise<Response>) | undefined;

export function GET(request: Request) {
  handler ??= dashboard(jobs, { basePath: "/admin/tasks", token: process.env.DASHBOARD_TOKEN });
  return handler(request);
}
export { GET as POST };
