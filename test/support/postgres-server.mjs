// A throwaway PostgreSQL on loopback, for tests, examples and benchmarks.
import { execFile } from "node:child_process";
import { chownSync, existsSync, mkdtempSync, readdirSync, rmSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { promisify } from "node:util";

const run = promisify(execFile);
const DEBIAN = "/usr/lib/postgresql";

/** The folder with `initdb` and `pg_ctl`, if PostgreSQL is installed. */
export function findPostgres() {
  const versions = existsSync(DEBIAN) ? readdirSync(DEBIAN).sort((a, b) => Number(b) - Number(a)) : [];
  const folders = [...versions.map((version) => join(DEBIAN, version, "bin")), ...process.env.PATH.split(delimiter)];
  return folders.find((folder) => existsSync(join(folder, "initdb")));
}

export function freePort() {
  return new Promise((resolve) => {
    const server = createServer().listen(0, "127.0.0.1", () => {
      const { port } = server.address();
      server.close(() => resolve(port));
    });
  });
}

/** PostgreSQL refuses to run as root. */
export async function postgresUser() {
  if (process.getuid?.() !== 0) return {};
  const id = async (flag) => Number((await run("id", [flag, "postgres"])).stdout);
  return { uid: await id("-u"), gid: await id("-g") };
}

export async function startPostgres(settings = {}) {
  const folder = mkdtempSync(join(tmpdir(), "watchbill-pg-"));
  const data = join(folder, "data");
  const user = await postgresUser();
  if (user.uid) chownSync(folder, user.uid, user.gid);
  const tool = (name, ...args) => run(join(findPostgres(), name), args, { ...user, cwd: folder });
  const port = await freePort();
  const all = {
    port,
    listen_addresses: "127.0.0.1",
    unix_socket_directories: folder,
    max_connections: 400,
    ...settings,
  };
  const flags = Object.entries(all).map(([name, value]) => `-c ${name}=${value}`);
  await tool("initdb", "-D", data, "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync");
  const server = {
    url: `postgres://postgres@127.0.0.1:${port}/postgres`,
    port,
    folder,
    /** Runs one of PostgreSQL's programs, as the server's user. */
    tool,
    start: () => tool("pg_ctl", "-D", data, "-l", join(folder, "log"), "-o", flags.join(" "), "-w", "start"),
    stop: (mode = "immediate") => tool("pg_ctl", "-D", data, "-m", mode, "-w", "stop"),
    async remove() {
      if (existsSync(join(data, "postmaster.pid"))) await server.stop();
      rmSync(folder, { recursive: true, force: true });
    },
  };
  await server.start();
  return server;
}
