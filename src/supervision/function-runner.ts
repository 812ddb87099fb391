import { ChildSide } from "./child-side.js";
import type { Manners, Runner } from "./runner.js";
import type { FunctionChild } from "./types.js";

export function functionRunner(child: FunctionChild, manners: Manners): Runner {
  return (reports) => {
    const side = new ChildSide(reports, manners, reports.clock);
    const begin = (): unknown => {
      // A function that waits for the abort event would never see one that has already fired.
      if (side.context.signal.aborted) return;
      try {
        return child.run(side.context);
      } finally {
        // Also if it throws at once: that is a crash to restart, as it would be in an async function.
        if (!manners.waitForReady) reports.ready();
      }
    };
    Promise.resolve()
      .then(() => side.run(begin))
      .then(
        () => reports.ended({ reason: "normal" }),
        (error: unknown) => reports.ended({ reason: "crashed", error }),
      );
    return {
      stop: () => side.askToStop(),
      send: (message) => side.deliver(message),
      release: () => side.stopBeating(),
    };
  };
}
