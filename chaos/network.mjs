// One bridge, with PostgreSQL on its own address and each worker's machine on a port. It lives inside the sandbox.
import { execFile, spawn } from "node:child_process";
import { promisify } from "node:util";

const run = promisify(execFile);

export const SUBNET = "10.77.0.0/24";
export const STORE = "10.77.0.1";
export const PEERS = "10.77.0.10-10.77.0.254";
/** Each way, in milliseconds: the mean, and how far a packet may stray from it. */
const DELAY = "60+40";

function feed(input, command, ...args) {
  const running = run(command, args);
  running.child.stdin.end(input);
  return running;
}

const ip = (...commands) => feed(commands.join("\n"), "ip", "-batch", "-");

export async function buildNetwork() {
  await ip(
    "link add fast up type bridge",
    `address add ${STORE}/24 dev fast`,
    "link add slow up type bridge",
    "tuntap add slow-end mode tap",
    "tuntap add fast-end mode tap",
    "link set slow-end master slow up",
    "link set fast-end master fast up",
  );
  // The two bridges are joined by a slow wire. It runs in user space, because many kernels come without netem.
  await run("sh", ["-c", "vde_switch --daemon --hub --tap slow-end --sock /run/wire </dev/null >/dev/null 2>&1"]);
  spawn("wirefilter", ["-v", "/run/wire:tap://fast-end", "-d", DELAY], { stdio: ["pipe", "ignore", "ignore"] });
}

export async function addMachine(name, index) {
  await ip(`netns add ${name}`, `link add ${name} master fast up type veth peer name eth0 netns ${name}`);
  const inside = ["netns", "exec", name];
  const setUp = ["link set lo up", `address add 10.77.0.${10 + index}/24 dev eth0`, "link set eth0 up"];
  await feed(setUp.join("\n"), "ip", ...inside, "ip", "-batch", "-");
  const nft = (rules) => feed(rules, "ip", ...inside, "nft", "-f", "-");
  return {
    /** With a host name of its own, peers cannot tell from its pid that a process has ended. */
    commandPrefix: ["ip", ...inside, "unshare", "--uts", "sh", "-c", `hostname ${name} && exec "$@"`, "sh"],

    /** Applies nftables rules to what comes in and what goes out. Gives a function that lifts them. */
    async filter({ input = [], output = [] }) {
      const chain = (hook, rules) => `chain ${hook} {\ntype filter hook ${hook} priority 0\n${rules.join("\n")}\n}`;
      await nft(`table inet chaos {\n${chain("input", input)}\n${chain("output", output)}\n}\n`);
      return () => nft("flush ruleset\n");
    },

    async slowDown() {
      await ip(`link set ${name} master slow`);
      return () => ip(`link set ${name} master fast`);
    },
  };
}
