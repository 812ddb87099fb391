import type { AdminStore } from "../contract.js";
import { CLIENT_READ, type Database } from "../database.js";
import { cancelUnkeyed } from "../limits/key-cancels.js";
import { pause, resume } from "../limits/pauses.js";
import { type Runner, withoutHints } from "../commit/runner.js";
import { cancel, retry } from "./cascades.js";
import { readEndings, readStates, readTask } from "./inspect.js";
import { listChildren, listTasks } from "./list.js";
import { listSpaces, listTuples } from "./spaces.js";

export function adminStore(database: Database, runner: Runner): AdminStore {
  const read = runner.groupRead(CLIENT_READ);
  return {
    cancel: (ids, nonce) => runner.writeAlone(() => cancel(ids, nonce), "client"),
    retry: (ids, nonce) => runner.writeAlone(() => retry(ids, nonce), "client"),
    cancelUnkeyed: (filter, nonce) => runner.writeAlone(() => withoutHints(cancelUnkeyed(filter, nonce)), "client"),
    pause: (name, key) => runner.writeAlone(() => withoutHints(pause(name, key)), "client"),
    resume: (name, key) => runner.writeAlone(() => resume(name, key), "client"),
    readTask: (id, previewLength) => database.run(() => readTask(id, previewLength), CLIENT_READ),
    readStates: (ids) => read(() => readStates(ids)),
    readEndings: (ids, maxBytes) => read(() => readEndings(ids, maxBytes)),
    listTasks: (request) => database.run(() => listTasks(request), CLIENT_READ),
    listChildren: (parent, limit) => database.run(() => listChildren(parent, limit), CLIENT_READ),
    listSpaces: (limit, cap) => database.run(() => listSpaces(limit, cap), CLIENT_READ),
    listTuples: (space, pattern, limit) => database.run(() => listTuples(space, pattern, limit), CLIENT_READ),
  };
}
