import { every } from "../../base/clock.js";
import { WatchbillError } from "../../base/errors.js";
import { loggerFrom } from "../../base/logger.js";
import type { ClusterPort } from "../../cluster/thread-bridge/types.js";
import type { NodeProblem } from "../../store/contract.js";
import { refusedByStore } from "../../store/errors.js";
import { supervisor } from "../../supervision/supervisor/supervisor.js";
import type { ChildContext } from "../../supervision/types.js";
import { WATCHDOG_MS, EventLoopWatchdog } from "../event-loop-watchdog.js";
import { LeaseKeeper } from "../lease-keeper.js";
import type { HeartbeatEnvironment } from "./environment.js";
import { copyError, type FromHeartbeatThread, type ToHeartbeatThread, type HeartbeatConfig } from "./messages.js";

/**
 * The work that handlers must not be able to starve: heartbeats, gossip, evictions and the event-loop watchdog. After
 * the node is evicted, it joins again under a new id.
 */
export async function runHeartbeatThread(
  config: HeartbeatConfig,
  environment: HeartbeatEnvironment,
  link: Pick<ChildContext, "signal" | "send" | "onMessage">,
): Promise<void> {
  const { store, clock, random, network, processes, notifyParent } = environment;
  const watchdog = new EventLoopWatchdog(config.watchdogMemory);
  let mainThread: ReturnType<EventLoopWatchdog["check"]> = "responsive";
  let keeper: LeaseKeeper | undefined;
  let problems: readonly NodeProblem[] = [];
  let areHeartbeatsQuick = false;

  const post = (message: FromHeartbeatThread): void => {
    // Hints would pile up while the main thread is blocked, and it polls the store anyway when it resumes.
    if (mainThread === "responsive" || message.type !== "hints") link.send(message);
  };
  const logger = loggerFrom((level, fields, message) => post({ type: "log", level, fields, message }));
  const port: ClusterPort = {
    post: (message) => post({ type: "cluster", message }),
    onMessage: (listener) =>
      link.onMessage(
        (message) =>
          (message as ToHeartbeatThread).type === "cluster" && listener((message as { message: unknown }).message),
      ),
  };
  link.onMessage((received) => {
    const message = received as ToHeartbeatThread;
    if (message.type === "hints") keeper?.broadcast(message.hints);
    else if (message.type === "problems") problems = message.problems;
    else if (message.type === "leave") keeper?.leave(message.id);
    else if (message.type === "pace") {
      areHeartbeatsQuick = message.areQuick;
      if (areHeartbeatsQuick) keeper?.sendHeartbeatNow();
    }
  });
  const stopForwarding = store.hints.on((hint) => {
    post({ type: "hints", hints: [hint] });
    keeper?.broadcast([hint]);
  });
  const stopChecking = every(clock, WATCHDOG_MS, () => {
    mainThread = watchdog.check(clock.now());
    if (mainThread === "blocked") keeper?.giveUp();
    else notifyParent?.();
  });

  const keepLease = async ({ signal }: ChildContext): Promise<void> => {
    if (mainThread === "blocked") return;
    keeper = new LeaseKeeper({
      store,
      clock,
      random,
      network,
      processes,
      config,
      watchdog,
      post,
      port,
      logger,
      problems: () => problems,
      areHeartbeatsQuick: () => areHeartbeatsQuick,
    });
    await keeper.run(signal);
  };
  const keepers = supervisor({
    maxRestarts: Infinity,
    backoff: { initial: 50, max: 1000 },
    children: [{ id: "lease", stopTimeout: Infinity, run: keepLease }],
    clock,
    random,
  });
  keepers.on("exit", ({ error }) => {
    if (error === undefined) return;
    const failure = error instanceof WatchbillError ? error : refusedByStore(store.location, error as Error);
    post({ type: "store-error", error: copyError(failure) });
  });
  notifyParent?.();
  await keepers.start();
  if (!link.signal.aborted) await new Promise((resolve) => link.signal.addEventListener("abort", resolve));
  await keepers.stop();
  stopChecking();
  stopForwarding();
}
