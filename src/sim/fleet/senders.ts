import { hasCode } from "../../base/errors.js";
import type { Client } from "../../client/types.js";
import type { TaskRow } from "./checker/tasks.js";
import { LETTER } from "./conversation-tasks.js";
import type { Users } from "./users.js";

/**
 * Sends letters to the unfinished tasks of a name, until the run ends. A task gets more only once it has read all that it
 * has, so a later letter never makes up for a lost wake-up.
 */
export async function keepSending(users: Users, name: string): Promise<never> {
  const { rng, checker } = users;
  for (;;) {
    await users.wait(rng.between(0, 500));
    const task = rng.pick(checker.tasks.unfinished.filter((each) => each.name === name));
    if (!task || checker.messages.hasUnread(task.seq)) continue;
    const letters = Array.from({ length: rng.between(1, 3) }, () => checker.messages.newLetter());
    const hasIds = rng.chance(0.6);
    for (let calls = hasIds && rng.chance(0.4) ? 2 : 1; calls > 0; calls--)
      await users.attempt((client) => send(users, client, task, letters, hasIds));
  }
}

async function send({ checker }: Users, client: Client, task: TaskRow, letters: number[], hasIds: boolean) {
  try {
    const answers = await Promise.all(
      letters.map((letter) => client.send(task.id, LETTER, letter, hasIds ? { id: `letter ${letter}` } : {})),
    );
    checker.messages.acknowledged(task, letters, answers);
  } catch (error) {
    const hasEverEnded = checker.tasks.kept.get(task.seq)?.endings.size !== 0;
    if (!hasEverEnded || !hasCode(error, "TASK_ENDED", "NOT_FOUND")) throw error;
  }
}
