import { type Runner, withoutHints } from "../commit/runner.js";
import type { MessageStore } from "../contract.js";
import { ENGINE_READ } from "../database.js";
import { findMessages, rejectMessage } from "./receive.js";
import { sendMessageInside, sendMessages } from "./send.js";

const BYTES_PER_MESSAGE = 1000;

export function messageStore(runner: Runner): MessageStore {
  const send = runner.mergedWrite(sendMessages, "client");
  const reject = runner.groupCommit("engine");
  const finds = runner.mergedRead(findMessages, ENGINE_READ);
  return {
    sendMessages: (taskId, messages) =>
      send(
        { taskId, messages },
        messages.reduce((sum, { value }) => sum + value.length + BYTES_PER_MESSAGE, 0),
      ),
    sendMessageInside: (tx, taskId, message) => runner.writeInside(tx, () => sendMessageInside(taskId, message)),
    findMessage: (task, name) => finds({ task, name }),
    rejectMessage: (claim, message) => reject(() => withoutHints(rejectMessage(claim, message))),
  };
}
