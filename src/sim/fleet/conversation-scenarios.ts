import { hasCode } from "../../base/errors.js";
import { readStream } from "./readers.js";
import { keepSending } from "./senders.js";
import type { TaskName } from "./tasks.js";
import { repeat, type Scenario, type Users } from "./users.js";
import { REDO_STEPS } from "./workload-settings.js";

/** Enqueues a task, and reads its stream to the end. Gives its id. */
async function submitAndRead(users: Users, name: TaskName): Promise<string> {
  const id = users.newRef(name);
  await users.waitRandomTime();
  await users.enqueue(name, { ref: id }, { id });
  await readStream(users, id);
  return id;
}

export const CONVERSATION_SCENARIOS: Record<string, Scenario> = {
  messages: {
    needs: ["inbox"],
    play(users) {
      void keepSending(users, "inbox");
      return repeat(2, () => users.submit("inbox", {}));
    },
  },
  streams: { needs: ["speak"], play: (users) => repeat(2, () => submitAndRead(users, "speak")) },
  rounds: {
    needs: ["loop"],
    play(users) {
      void keepSending(users, "loop");
      return Promise.all([submitAndRead(users, "loop"), users.submit("loop", {})]);
    },
  },
  "retries from a step": {
    needs: ["redo"],
    async play(users) {
      const { tasks } = users.checker;
      const id = await submitAndRead(users, "redo");
      if (tasks.byId(id)?.state !== "done") return;
      tasks.mayBeRetried.add(id);
      const unlessDeleted = (error: unknown) =>
        (hasCode(error, "INVALID_OPTION") && tasks.mayBeDeleted.has(id)) || Promise.reject(error);
      await users.attempt((client) => client.retry(id, { from: REDO_STEPS[1] }).catch(unlessDeleted));
      await readStream(users, id);
    },
  },
};
