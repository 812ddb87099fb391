import type { TestProject } from "vitest/node";
import { findPostgres, startPostgres } from "./postgres-server.mjs";

declare module "vitest" {
  interface ProvidedContext {
    postgresUrl: string | undefined;
  }
}

const HOW =
  "Install PostgreSQL (Debian: apt-get install postgresql), or set WATCHBILL_TEST_POSTGRES to a server's URL.";

export default async function setUp(project: TestProject) {
  const given = process.env.WATCHBILL_TEST_POSTGRES;
  // No test cuts the power, so none can tell whether the disk was flushed.
  const server = !given && findPostgres() ? await startPostgres({ fsync: "off" }) : undefined;
  const url = given || server?.url;
  if (!url && process.env.CI === "true") throw new Error(`The PostgreSQL tests cannot be skipped in CI. ${HOW}`);
  if (!url) console.warn(`Skipping the PostgreSQL tests. ${HOW}`);
  project.provide("postgresUrl", url);
  return () => server?.remove();
}
