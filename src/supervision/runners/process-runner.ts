import assert from "node:assert/strict";
import { type ChildProcess, spawn } from "node:child_process";
import { existsSync } from "node:fs";
import { Socket } from "node:net";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { WatchbillError } from "../../base/errors.js";
import { ignore } from "../../base/ignore.js";
import { errorOf } from "../child/crash-report.js";
import { HEARTBEAT_FD } from "../child/heartbeat-pipe.js";
import { isControlMessage, type ModuleConfig } from "../child/protocol.js";
import type { Runner } from "./runner.js";
import type { ProcessChild } from "../types.js";

export function processRunner(options: ProcessChild, config: ModuleConfig): Runner {
  const main = findEntryPoint();
  return (callbacks) => {
    const args = [...(options.execArgv ?? []), main, fileURLToPath(config.module), ...(options.args ?? [])];
    const child = spawn(process.execPath, args, {
      env: { ...process.env, ...options.env, WATCHBILL_CHILD_CONFIG: JSON.stringify(config) },
      stdio: ["ignore", "inherit", "inherit", "pipe", "ipc"],
      serialization: "advanced",
      // Give the child its own process group. Ctrl-C in a terminal then reaches only the supervisor, which can stop its
      // children in order.
      detached: true,
      windowsHide: true,
    });
    let thrown: { error: unknown } | undefined;
    let gotSigterm = false;
    let isStopRequested = false;
    child.on("error", (error) => {
      thrown ??= { error };
    });
    child.on("message", (message) => {
      if (!isControlMessage(message)) callbacks.message(message);
      else if (message["watchbill.control"] === "error") thrown = { error: errorOf(message) };
      else if (message["watchbill.control"] === "evaluating") callbacks.evaluating();
      else if (message["watchbill.control"] === "sigterm") gotSigterm = true;
      else callbacks.ready();
    });
    // Unlike "exit", "close" fires after the child's last message, and also when the child could not be spawned.
    child.on("close", (code, signal) => {
      if (code === null) {
        assert(signal, "A process that has no exit code was ended by a signal.");
        callbacks.ended({ reason: "crashed", signal });
      } else if (gotSigterm && !isStopRequested) {
        callbacks.ended({ reason: "crashed", code, signal: "SIGTERM", ...thrown });
      } else {
        callbacks.ended(code === 0 ? { reason: "normal", code } : { reason: "crashed", code, ...thrown });
      }
    });

    const { pid } = child;
    if (pid === undefined) return { stop() {} };
    const heartbeatPipe = child.stdio[HEARTBEAT_FD];
    assert(heartbeatPipe instanceof Socket, "A spawned process has the pipe that `stdio` asked for.");
    heartbeatPipe.on("data", () => callbacks.beat()).on("error", ignore);
    const guard = guardAgainstOrphans(pid);
    child.on("exit", () => {
      killGroup(pid);
      guard.kill("SIGKILL");
      heartbeatPipe.destroy();
    });
    return {
      pid,
      stop() {
        isStopRequested = true;
        child.kill("SIGTERM");
      },
      kill: () => child.kill("SIGKILL"),
      // Sending fails if the child is exiting. Ignore that error, because the exit itself is reported.
      send: (message) => child.send(message as object, ignore),
      detach() {
        for (const handle of [child, child.channel, heartbeatPipe, guard]) handle?.unref();
      },
    };
  };
}

/**
 * Unlike a thread, a process needs a file to start from: `node --eval` would change its globals, and the options that
 * its own threads and forks inherit.
 */
function findEntryPoint(): string {
  // A CommonJS bundle has no `import.meta.url`. The path is not a `new URL(…)`, which bundlers take for an asset to copy.
  const main = import.meta.url && join(fileURLToPath(import.meta.url), "../../child/process-main.js");
  if (main && existsSync(main)) return main;
  throw new WatchbillError("BUNDLED", {
    message: "A `process` child starts from a file of Watchbill's, which this bundle does not have.",
    remedy: "Use a `thread` child, or keep the package out of the bundle, as with esbuild's `--external:watchbill`.",
  });
}

/** Kills any processes that the child spawned and left running. */
function killGroup(pid: number): void {
  try {
    process.kill(-pid, "SIGKILL");
  } catch {
    // No process is left in the group, which is the usual case.
  }
}

/**
 * Spawns a shell that kills the child's process group when this process dies, even by SIGKILL: the kernel then closes
 * the pipe on which the shell's `read` waits. The child also watches for the supervisor's death (process-main.ts), but
 * cannot react while it is frozen or its event loop is blocked. On a system with no shell, that is the only protection.
 */
function guardAgainstOrphans(pid: number): ChildProcess {
  const script = 'trap "" HUP INT TERM; read -r _; kill -s KILL -- "-$1"';
  return spawn("/bin/sh", ["-c", script, "watchbill-guard", String(pid)], {
    stdio: ["pipe", "ignore", "ignore"],
    detached: true,
  }).on("error", ignore);
}
