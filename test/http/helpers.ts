import { fork } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { onTestFinished } from "vitest";
import { dashboard } from "watchbill/dashboard";

export const TOKEN = "correct-horse-battery-staple";

/** Its path, or nothing if the tests that need it are to be skipped. */
export function findProgram(names: string[], debianPackage: string) {
  const paths = names.flatMap((name) => process.env.PATH!.split(delimiter).map((folder) => join(folder, name)));
  const path = paths.find((candidate) => existsSync(candidate));
  const advice = `Put ${names[0]} on PATH (Debian: apt-get install ${debianPackage}).`;
  if (!path && process.env.CI === "true")
    throw new Error(`Tests that need ${names[0]} cannot be skipped in CI. ${advice}`);
  if (!path) console.warn(`Skipping the tests that need ${names[0]}. ${advice}`);
  return path;
}

/** A dashboard's API, with no server in between. */
export function apiOf(client) {
  const handle = dashboard(client, { authorize: () => true });
  const call =
    (method: string) =>
    async (path: string, params = {}) => {
      const query = new URLSearchParams(JSON.parse(JSON.stringify(params)));
      const response = await handle(new Request(`http://localhost/api/${path}?${query}`, { method }));
      return { status: response.status, ...((await response.json()) as object) } as Record<string, never>;
    };
  return { get: call("GET"), post: call("POST") };
}

/** A node in a process of its own, whose task "order" hangs in its second step unless `finishes` is set. */
export async function startWorker(store: { location: string }, options: { finishes?: boolean; traces?: boolean } = {}) {
  const child = fork(
    new URL("./fixtures/worker.mjs", import.meta.url),
    [JSON.stringify({ store: store.location, ...options })],
    {
      execArgv: [],
    },
  );
  const exited = once(child, "exit");
  const kill = async () => {
    child.kill("SIGKILL");
    await exited;
  };
  onTestFinished(kill);
  const messages: Record<string, never>[] = [];
  child.on("message", (message) => messages.push(message as never));
  const [{ id }] = await once(child, "message");
  return { id: id as string, messages, kill };
}
