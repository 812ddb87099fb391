import { existsSync, readFileSync, readlinkSync } from "node:fs";
import { hostname } from "node:os";
import type { Lease, NewLease } from "../store/contract.js";

/** This process, and what it can tell of others on its machine. */
export interface Processes {
  readonly self: Pick<NewLease, "host" | "pid" | "machine" | "born">;
  hasEnded(lease: Lease): boolean;
}

/** The kernel that a `machine` runs on. SQLite's locks hold only within one. */
export const kernelOf = (machine: string | null): string | undefined => machine?.split(" ")[0];

export function realProcesses(storeIsLocal: boolean): Processes {
  const { pid } = process;
  const host = hostname();
  // Elsewhere nothing proves that two processes share a machine, except that they share a SQLite file.
  const machine = existsSync("/proc/self/ns/pid")
    ? `${readFileSync("/proc/sys/kernel/random/boot_id", "utf8").trim()} ${readlinkSync("/proc/self/ns/pid")} ${host}`
    : storeIsLocal
      ? `${process.platform} ${host}`
      : null;
  const own = readStat(pid);
  // A /proc that belongs to another pid namespace describes other processes.
  const born = own && readlinkSync("/proc/self") === String(pid) ? own.born : null;
  return {
    self: { host, pid, machine, born },
    hasEnded(lease) {
      if (machine === null || lease.machine !== machine) return false;
      const stat = born !== null && lease.born !== null && readStat(lease.pid);
      return stat ? stat.isZombie || stat.born !== lease.born : !exists(lease.pid);
    },
  };
}

function exists(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code !== "ESRCH";
  }
}

function readStat(pid: number): { isZombie: boolean; born: string } | undefined {
  try {
    const text = readFileSync(`/proc/${pid}/stat`, "utf8");
    // The command's name, in parentheses, may hold anything.
    const fields = text.slice(text.lastIndexOf(")") + 2).split(" ");
    return { isZombie: fields[0] === "Z" || fields[0] === "X", born: fields[19] as string };
  } catch {
    return undefined;
  }
}
