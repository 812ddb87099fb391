import { hasCode } from "../../base/errors.js";
import { ignore } from "../../base/ignore.js";
import type { SupervisorEvents } from "../types.js";
import type { ChildEvent, Runner } from "./runner.js";

/** The part of `Supervisor` that this runner uses. Importing the class would be a cycle, since it creates runners. */
export interface NestedSupervisor {
  readonly done: Promise<void>;
  on<Name extends ChildEvent>(name: Name, listener: (event: SupervisorEvents[Name]) => unknown): unknown;
  start(): Promise<void>;
  stop(): Promise<void>;
  kill(id: string): void;
  children(): readonly { readonly id: string }[];
}

const RELAYED_EVENTS: readonly ChildEvent[] = ["start", "ready", "beat", "message", "exit", "abandoned", "restart"];

/**
 * Runs a supervisor as a child. A supervisor cannot be restarted, so each start creates one with no restart history.
 */
export function nestedRunner(create: () => NestedSupervisor): Runner {
  return (callbacks) => {
    const nested = create();
    for (const name of RELAYED_EVENTS) nested.on(name, (event) => callbacks.relay(name, event));
    nested.done.then(
      () => callbacks.ended({ reason: "normal" }),
      (error: unknown) =>
        callbacks.ended({ reason: hasCode(error, "SUPERVISOR_GAVE_UP") ? "gave-up" : "crashed", error }),
    );
    // A failed start also rejects `done`, and is reported above.
    Promise.resolve()
      .then(() => nested.start())
      .then(() => callbacks.ready(), ignore);
    return {
      nested,
      stop: () => void nested.stop(),
      kill() {
        void nested.stop();
        for (const { id } of nested.children()) nested.kill(id);
      },
    };
  };
}
