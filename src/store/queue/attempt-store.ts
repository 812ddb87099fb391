import type { Clock } from "../../base/clock.js";
import { SingleFlightCache } from "../../base/single-flight-cache.js";
import type { GroupWrite } from "../commit/contention.js";
import { findSettingChangers, mayChangeSettings } from "../commit/setting-changes.js";
import type { AttemptStore, StepRecord, StoredStep } from "../contract.js";
import { type Database, ENGINE_WRITE } from "../database.js";
import { markAlone } from "../leases/crashes.js";
import { type Runner, withoutHints } from "../commit/runner.js";
import { onlyRow } from "../sql/operation.js";
import { resumeEarly } from "../waits/rechecks.js";
import { mayGoTogether } from "./enqueue-together.js";
import { addNotes } from "./history.js";
import { finish } from "./outcomes.js";
import { saveProgress } from "./progress.js";
import { explainFailure, recordSpawn, recordSpawns, recordSteps, recordWrites } from "./steps.js";

/** A function that is created or changed is noticed within this time. */
const FUNCTIONS_FRESH_MS = 1000;

export function attemptStore(database: Database, runner: Runner, clock: Clock): AttemptStore {
  const steps: GroupWrite<StepRecord, StoredStep> = {
    send: (records, options) => database.run(() => recordSteps(records), options),
  };
  const writes: GroupWrite<StepRecord, StoredStep> = {
    send: (records, options) => database.run(() => recordWrites(records), options),
    owns: (record, query) => record.writes?.some((write) => write === query) ?? false,
  };
  const changers = new SingleFlightCache(clock, () =>
    database.run(findSettingChangers, { pool: "engine", access: "report" }),
  );
  const simpleSpawns = runner.mergedWriteOrNothing(recordSpawns, "client");
  const spawns = runner.groupCommit("client");
  const notes = runner.groupCommit("engine");
  return {
    recordSteps: (records) => runner.contentionOf("engine").sendGroup(records, steps),
    async recordWrites(records) {
      const known = records.length > 1 && database.dialect === "postgres" ? await changers.get(FUNCTIONS_FRESH_MS) : [];
      const sharing = records.filter((record) => !mayChangeSettings(record, known));
      const results = sharing.length > 0 ? await runner.contentionOf("engine").sendGroup(sharing, writes) : [];
      let next = 0;
      return records.map((record) => (record === sharing[next] ? results[next++] : undefined));
    },
    async recordStepAlone(record) {
      const [pool, group] = record.writes ? (["handler", writes] as const) : (["engine", steps] as const);
      return (await runner.contentionOf(pool).sendAlone((options) => group.send([record], options)))[0];
    },
    recordTransaction: (run, record) =>
      database.transaction({
        ...run,
        *fenceAndRecord(value) {
          return onlyRow(yield* recordWrites([record(value)]));
        },
      }),
    async recordSpawn(record, children) {
      const write = () => recordSpawn(record, children);
      const bytes = children.tasks.reduce((sum, { input }) => sum + input.length + BYTES_PER_TASK, 0);
      if (bytes > MAX_GROUPED_SPAWN_BYTES) return runner.writeAlone(write, "client");
      return (mayGoTogether(children) && (await simpleSpawns({ record, children }, bytes))) || spawns(write, bytes);
    },
    explainFailure: (claim, step) => notes(() => withoutHints(explainFailure(claim, step))),
    addNotes: (claim, added) => notes(() => withoutHints(addNotes(claim, added))),
    saveProgress: (reports) => database.run(() => saveProgress(reports), ENGINE_WRITE),
    finish: async (outcomes) => (await runner.write(() => finish(outcomes), ENGINE_WRITE)).accepted,
    finishAndClaim: (outcomes, requests) => runner.write(() => finish(outcomes, requests), ENGINE_WRITE),
    resumeEarly: (claim, stepsBegun) => notes(() => resumeEarly(claim, stepsBegun)),
    markAlone: (claim) => database.run(() => markAlone(claim), ENGINE_WRITE),
  };
}

/** A spawn that is larger than this goes alone, so that small ones do not wait for it. */
const MAX_GROUPED_SPAWN_BYTES = 500_000;
const BYTES_PER_TASK = 500;
