import type { Runner } from "../commit/runner.js";
import { BYTES_PER_ENTRY, type NewStreamEntry, type StreamStore } from "../contract.js";
import { CLIENT_READ, type Database, ENGINE_READ } from "../database.js";
import { findStream, readStreams } from "./read.js";
import { appendToStreams, openStream } from "./write.js";

const addBytes = (sum: number, { value, resets }: NewStreamEntry): number =>
  sum + BYTES_PER_ENTRY + (value?.length ?? resets?.bytes ?? 0);

export function streamStore(database: Database, runner: Runner): StreamStore {
  const append = runner.mergedWrite(appendToStreams, "engine");
  const open = runner.groupRead(ENGINE_READ);
  const find = runner.groupRead(CLIENT_READ);
  return {
    openStream: (task) => open(() => openStream(task)),
    appendToStream: (claim, entries) => append({ claim, entries }, entries.reduce(addBytes, 0)),
    findStream: (id) => find(() => findStream(id)),
    readStreams: (requests) => database.run(() => readStreams(requests), CLIENT_READ),
  };
}
