import type { AdminStore } from "../contract.js";
import { CLIENT_READ, CLIENT_REPORT, type Database, ENGINE_READ } from "../database.js";
import { cancelUnkeyed } from "../limits/key-cancels.js";
import { setOverride } from "../limits/overrides.js";
import { pause, resume } from "../limits/pauses.js";
import { type Runner, withoutHints } from "../commit/runner.js";
import { assignTags, markOlderTasks, readTaggingProgress, readUntagged } from "../tags/assign-tags.js";
import { cancel, retry } from "./cascades.js";
import { deleteFamilies } from "./delete-families.js";
import { countMatches, readNextSeq } from "./filters.js";
import { identifyTask, readEndingsOfEach, readStates, readTask } from "./inspect.js";
import { listTasks } from "./list.js";
import { reschedule } from "./reschedule.js";
import { listSteps } from "./step-pages.js";
import { listTuples } from "./spaces.js";

export function adminStore(database: Database, runner: Runner): AdminStore {
  const read = runner.groupRead(CLIENT_READ);
  const endings = runner.mergedRead(readEndingsOfEach, CLIENT_READ);
  return {
    cancel: (ids, nonce) => runner.writeAlone(() => cancel(ids, nonce), "client"),
    retry: (ids, nonce, repair) => runner.writeAlone(() => retry(ids, nonce, repair), "client"),
    reschedule: (id, change, nonce) => runner.writeAlone(() => reschedule(id, change, nonce), "client"),
    delete: (request) => runner.writeAlone(() => deleteFamilies(request), "client"),
    cancelUnkeyed: (filter, nonce) => runner.writeAlone(() => withoutHints(cancelUnkeyed(filter, nonce)), "client"),
    pause: (name, key) => runner.writeAlone(() => withoutHints(pause(name, key)), "client"),
    resume: (name, key) => runner.writeAlone(() => resume(name, key), "client"),
    setOverride: (target, allowance) => runner.writeAlone(() => setOverride(target, allowance), "client"),
    readTask: (id, previewLength) => database.run(() => readTask(id, previewLength), CLIENT_READ),
    readStates: (ids) => read(() => readStates(ids)),
    readEndings: (ids, maxBytes) => endings({ ids, maxBytes }),
    listTasks: (request) => database.run(() => listTasks(request), CLIENT_READ),
    readNextSeq: () => database.run(readNextSeq, CLIENT_READ),
    countMatches: (filter, cap) =>
      database.run(() => countMatches(filter, cap), cap === undefined ? CLIENT_REPORT : CLIENT_READ),
    identifyTask: (id, step) => read(() => identifyTask(id, step)),
    listSteps: (id, limit, after) => database.run(() => listSteps(id, limit, after), CLIENT_READ),
    readUntagged: (type) => database.run(() => readUntagged(type), ENGINE_READ),
    markOlderTasks: (name) => runner.writeAlone(() => markOlderTasks(name), "engine"),
    assignTags: (assignments, nonce) => runner.writeAlone(() => assignTags(assignments, nonce), "engine"),
    readTaggingProgress: (beforeSeq) => database.run(() => readTaggingProgress(beforeSeq), CLIENT_READ),
    listTuples: (space, pattern, limit) => database.run(() => listTuples(space, pattern, limit), CLIENT_READ),
  };
}
