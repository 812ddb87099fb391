import { hasCode } from "../../base/errors.js";
import type { Users } from "./users.js";
import type { Chunk } from "./workload-settings.js";

/** Reads a task's stream to its end. The reader often disconnects, and resumes from its cursor through any client. */
export async function readStream(users: Users, id: string): Promise<void> {
  const { rng, checker } = users;
  const task = checker.tasks.byId(id);
  if (!task) return;
  const view = checker.streams.newView(task);
  let after: string | undefined;
  // Another task may get the id of a deleted one.
  const isThere = (): boolean => checker.tasks.kept.has(task.seq);
  while (!view.isOver && isThere()) {
    await users.wait(rng.between(0, 600));
    const connection = new AbortController();
    await users.attempt(async (client, wait) => {
      void wait(rng.between(100, 3000)).then(() => connection.abort());
      try {
        for await (const event of client.watch<Chunk>(id, { after, signal: connection.signal })) {
          if (!isThere()) return;
          after = event.cursor;
          view.add(event);
        }
      } catch (error) {
        if (isThere() || !hasCode(error, "NOT_FOUND", "INVALID_OPTION")) throw error;
      }
    });
    connection.abort();
  }
}
