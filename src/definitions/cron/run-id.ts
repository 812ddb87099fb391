import { createHash } from "node:crypto";
import { CRON_PREFIX } from "../../store/contract.js";

/** Leaves room for the suffix within the 255 characters of an id. */
const MAX_STEM_LENGTH = 200;

/** The id of a schedule's run: `digest@<suffix>` for a task's `cron` option, and otherwise `schedule:<id>@<suffix>`. */
export function runIdOf(scheduleId: string, suffix: string): string {
  const stem = scheduleId.startsWith(CRON_PREFIX) ? scheduleId.slice(CRON_PREFIX.length) : `schedule:${scheduleId}`;
  return `${stem.length > MAX_STEM_LENGTH ? createHash("sha256").update(stem).digest("hex") : stem}@${suffix}`;
}
