// The run gets namespaces of its own for the network, mounts, processes and shared memory. So no packet can reach the
// machine's addresses, and however the run ends, the kernel removes every process, device and file that it made.
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";

const UNSHARE = ["--net", "--mount", "--ipc", "--pid", "--fork", "--kill-child", "--mount-proc"];
const TOOLS = { ip: "iproute2", nft: "nftables", vde_switch: "vde-switch", wirefilter: "vde-wirefilter" };
// The shell stays as process 1, to reap the daemons.
const INIT = 'mount -t tmpfs run /run && mount -t tmpfs shm /dev/shm && ip link set lo up && "$@"; exit $?';

/** Set inside the sandbox: where to leave what should outlast it. */
export const sandboxFolder = process.env.WATCHBILL_CHAOS_FOLDER;

export function whyNoSandbox() {
  if (process.platform !== "linux" || process.getuid() !== 0) return "they need root on Linux";
  const missing = Object.keys(TOOLS).filter((tool) => spawnSync("sh", ["-c", `command -v ${tool}`]).status !== 0);
  if (missing.length > 0) return `they need the packages ${missing.map((tool) => TOOLS[tool]).join(", ")}`;
  if (spawnSync("unshare", [...UNSHARE, "true"]).status !== 0) return "this machine does not let root make namespaces";
  return undefined;
}

/** Runs this same command again inside the sandbox, and says whether it passed. */
export async function runInSandbox(folder, signal) {
  const child = spawn(
    "setpriv",
    ["--pdeathsig", "KILL", "unshare", ...UNSHARE, "sh", "-c", INIT, "sh", ...process.argv],
    {
      stdio: ["ignore", "inherit", "inherit"],
      env: { ...process.env, TMPDIR: "/dev/shm", WATCHBILL_CHAOS_FOLDER: folder },
      detached: true,
    },
  );
  signal.addEventListener("abort", () => child.kill("SIGKILL"));
  const [code] = await once(child, "exit");
  return code === 0;
}
