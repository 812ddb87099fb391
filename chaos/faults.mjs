import { PEERS, STORE, SUBNET } from "./network.mjs";

// `inflict` gives the function that heals. A fault that strikes alone lasts `seconds`, and is held to its promise:
// the victim `keeps` its tasks, or they run elsewhere within `movesWithinS`. One that `isShared` strikes every worker.

const MINUTE_MS = 60_000;

function freeze(worker) {
  worker.signal("SIGSTOP");
  return () => worker.signal("SIGCONT");
}

export const PROCESS_FAULTS = [
  {
    name: "SIGKILL",
    seconds: 2,
    movesWithinS: 5,
    async inflict(worker) {
      await worker.kill();
      return () => worker.start();
    },
  },
  { name: "SIGSTOP", seconds: 6, movesWithinS: 5, inflict: freeze },
  {
    name: "SIGSTOP inside a transaction",
    seconds: 6,
    movesWithinS: 5,
    prepare: (worker) => worker.ask("enterTransaction"),
    inflict: freeze,
  },
  { name: "SIGSTOP for 2 s", seconds: 2, keeps: true, inflict: freeze },
  {
    name: "event loop blocked",
    seconds: 6,
    keeps: true,
    async inflict(worker, { durationMs }) {
      await worker.ask("blockLoop", durationMs);
      return () => {};
    },
  },
  {
    name: "clock stepped by minutes",
    seconds: 5,
    keeps: true,
    async inflict(worker, { random }) {
      await worker.ask("skewClock", Math.round((random() < 0.5 ? -1 : 1) * (2 + 8 * random()) * MINUTE_MS));
      return () => worker.ask("skewClock", 0);
    },
  },
  {
    name: "stopped for a deploy",
    seconds: 2,
    async inflict(worker) {
      const stopped = worker.stop();
      return () => stopped.then(() => worker.start());
    },
  },
  {
    name: "PostgreSQL crashed",
    seconds: 4,
    keeps: true,
    isShared: true,
    async inflict(_, { server }) {
      await server.stop("immediate");
      return () => server.start();
    },
  },
];

const ACTIONS = {
  DROP: (match) => [`${match} drop`],
  // The refusals are packets too, and must get through.
  REJECT: (match) => [
    "meta l4proto icmp accept",
    "tcp flags rst accept",
    `${match} meta l4proto tcp reject with tcp reset`,
    `${match} reject`,
  ],
  LOSE: (match) => [`${match} numgen random mod 100 < 20 drop`],
};

const cut =
  (addresses, action, { input = true, output = true } = {}) =>
  ({ machine }) =>
    machine.filter({
      input: input ? ACTIONS[action](`ip saddr ${addresses}`) : [],
      output: output ? ACTIONS[action](`ip daddr ${addresses}`) : [],
    });
const DEAF = { output: false };
const MUTE = { input: false };

export const NETWORK_FAULTS = [
  { name: "cut from everything, DROP", seconds: 6, movesWithinS: 5, inflict: cut(SUBNET, "DROP") },
  { name: "cut from peers, DROP", seconds: 12, keeps: true, inflict: cut(PEERS, "DROP") },
  { name: "cut from everything, REJECT", seconds: 6, movesWithinS: 5, inflict: cut(SUBNET, "REJECT") },
  { name: "cut from peers, REJECT", seconds: 8, keeps: true, inflict: cut(PEERS, "REJECT") },
  { name: "cut from the store, DROP", seconds: 8, movesWithinS: 7, inflict: cut(STORE, "DROP") },
  { name: "cut from the store, REJECT", seconds: 8, movesWithinS: 7, inflict: cut(STORE, "REJECT") },
  { name: "one way: hears no peer", seconds: 6, keeps: true, inflict: cut(PEERS, "DROP", DEAF) },
  { name: "one way: reaches no peer", seconds: 6, keeps: true, inflict: cut(PEERS, "DROP", MUTE) },
  { name: "one way: hears nothing", seconds: 7, inflict: cut(SUBNET, "DROP", DEAF) },
  { name: "one way: reaches nothing", seconds: 7, inflict: cut(SUBNET, "DROP", MUTE) },
  { name: "20% loss each way", seconds: 8, inflict: cut(SUBNET, "LOSE") },
  { name: "delay of 20 to 100 ms each way", seconds: 6, keeps: true, inflict: ({ machine }) => machine.slowDown() },
];

/** The short form shows these two promises, so they strike alone. */
const ALWAYS_ALONE = ["cut from everything, DROP", "cut from peers, DROP"];

/** Gives the faults of each round. First every fault strikes once; then, while time remains, alone and in storms by turns. */
export function* rounds(faults, { stormSize, shuffled, hasTime }) {
  const alone = faults.filter(({ name }) => ALWAYS_ALONE.includes(name));
  for (const fault of alone) yield [fault];
  const rest = shuffled(faults.filter((fault) => !alone.includes(fault)));
  while (rest.length > 0) yield rest.splice(0, stormSize);
  for (let deck = []; hasTime(); ) {
    if (deck.length === 0) deck = shuffled([...faults, ...alone]);
    yield [deck.pop()];
    yield shuffled(faults).slice(0, stormSize);
  }
}
