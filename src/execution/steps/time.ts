import { type Duration, toMs } from "../../base/duration.js";
import { instant } from "../../base/options.js";
import { encodeValue } from "../../base/values.js";
import type { Step, StepEntry, StepExecutor, StepHost, Wait } from "./step.js";

// A wait's deadline is recorded when it begins, so that no replay moves it. Its arguments are read only then, because by
// a later replay `at - Date.now()` may have any value.

/** A negative number is the time left until a moment that has passed, and so is no wait at all. */
function waitMs(duration: Duration, option: string): number {
  return typeof duration === "number" && duration < 0 ? 0 : Math.ceil(toMs(duration, option));
}

/**
 * A wait for a tuple, a message or children. `describe` tells `client.get` what it is for. Without a timeout there is no
 * deadline to keep, so a wait that is soon over needs no record of its beginning.
 */
export function eventStep(
  timeout: Duration | undefined,
  describe: () => string | null,
  makeWait: (step: Step) => Wait,
): StepExecutor {
  return async (step) => {
    if (step.stored) return makeWait(step);
    const value = describe();
    if (timeout !== undefined) return step.record({ status: "waiting", value, wakeInMs: waitMs(timeout, "timeout") });
    step.recordLater({ status: "waiting", value });
    return makeWait(step);
  };
}

function timerStep(readDeadline: () => Pick<StepEntry, "wakeInMs" | "wakeAt">): StepExecutor {
  return async (step) =>
    step.stored
      ? { deadline: step.stored.wakeAt, expire: () => step.record({ status: "done", value: null }) }
      : step.record({ status: "waiting", value: null, ...readDeadline() });
}

/** `run.sleep` */
export const sleepStep = (duration: Duration): StepExecutor =>
  timerStep(() => ({ wakeInMs: waitMs(duration, "duration") }));

/** `run.sleepUntil` */
export const sleepUntilStep = (date: Date | number): StepExecutor =>
  timerStep(() => ({ wakeAt: instant("date", date) }));

/** `run.now` */
export function nowStep(host: StepHost): StepExecutor {
  const { store, calls } = host.services.access;
  return async (step) => {
    host.observeStoreTime(await calls.persistently(() => store.readClock()));
    return step.record({ status: "done", value: encodeValue(new Date(host.storeNow()), "time") });
  };
}
