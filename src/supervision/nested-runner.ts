import { hasCode } from "../base/errors.js";
import { ignore } from "../base/ignore.js";
import type { ChildEvent, Runner } from "./runner.js";
import type { Supervisor } from "./supervisor.js";

const RELAYED: readonly ChildEvent[] = ["start", "ready", "beat", "message", "exit", "abandoned", "restart"];

/** A supervisor runs once, so each start gets a new one, with a clean record of restarts. */
export function nestedRunner(create: () => Supervisor): Runner {
  return (reports) => {
    const nested = create();
    for (const name of RELAYED) nested.on(name, (event) => reports.relay(name, event));
    nested.done.then(
      () => reports.ended({ reason: "normal" }),
      (error: unknown) =>
        reports.ended({ reason: hasCode(error, "SUPERVISOR_GAVE_UP") ? "gave-up" : "crashed", error }),
    );
    // `done` tells of a failed start too.
    Promise.resolve()
      .then(() => nested.start())
      .then(() => reports.ready(), ignore);
    return {
      stop: () => void nested.stop(),
      kill() {
        void nested.stop();
        for (const { id } of nested.children()) nested.kill(id);
      },
    };
  };
}
