import { Batcher } from "../../base/batcher.js";
import type { Clock } from "../../base/clock.js";
import { mergedWrites } from "../commit/merged-writes.js";
import { type Runner, withoutHints } from "../commit/runner.js";
import type { MessageStore } from "../contract.js";
import { type Database, ENGINE_READ } from "../database.js";
import { findMessages, type Mailbox, rejectMessage } from "./receive.js";
import { sendMessageInside, sendMessages } from "./send.js";

const BYTES_PER_MESSAGE = 1000;

export function messageStore(database: Database, runner: Runner, clock: Clock): MessageStore {
  const send = mergedWrites({ runner, clock, pool: "client" }, sendMessages);
  const reject = runner.groupCommit("engine");
  const finds = new Batcher(clock, (mailboxes: Mailbox[]) => database.run(() => findMessages(mailboxes), ENGINE_READ));
  return {
    sendMessages: (taskId, messages) =>
      send(
        { taskId, messages },
        messages.reduce((sum, { value }) => sum + value.length + BYTES_PER_MESSAGE, 0),
      ),
    sendMessageInside: (tx, taskId, message) => runner.writeInside(tx, () => sendMessageInside(taskId, message)),
    findMessage: (task, name) => finds.add({ task, name }),
    rejectMessage: (claim, message) => reject(() => withoutHints(rejectMessage(claim, message))),
  };
}
