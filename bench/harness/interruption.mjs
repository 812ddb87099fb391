import assert from "node:assert/strict";
import { loadContestant } from "../contestants/index.mjs";
import { range } from "./numbers.mjs";
import { countLedger, createLedger } from "./tables.mjs";
import { nowMs, sleep, until, within } from "./time.mjs";

/** For a fleet to find its members. */
const SETTLE_MS = 3000;
/** A takeover that is quicker than this has the machine to itself. */
const QUIET_MS = 400;
/** For a worker that has woken to make its write. */
const ZOMBIE_MS = 3000;

let lastTurn = Promise.resolve();

/** Runs wait side by side, but take turns at whatever needs the CPU. */
function inTurn(act) {
  const turn = lastTurn.then(act);
  lastTurn = turn.catch(() => {});
  return turn;
}

const firstToHold = (workers) =>
  Promise.any(workers.map(async (worker) => ({ worker, beganAt: await worker.call("whenHolding") })));

/**
 * Sends `entry.signal` to the worker that is in the middle of a job, and times how soon another begins that job.
 * A frozen worker is then woken, and goes on to its write: the job has one row to add, so any more are a zombie's.
 */
export async function interrupt(entry, lab, { fleetSize, patienceMs }) {
  const { signal, ageLocks, restart } = entry;
  const startWorker = async (store) => {
    const worker = await lab.worker({ ...entry, work: "write" }, store);
    await worker.call("startHolding");
    return worker;
  };

  const { store, producer, fleet } = await inTurn(async () => {
    const store = await lab.store(entry.store);
    const producer = await lab.producer(entry, store);
    await createLedger(store);
    return { store, producer, fleet: await Promise.all(range(fleetSize).map(() => startWorker(store))) };
  });
  // By chance, so that signals fall anywhere between two beats.
  await sleep(SETTLE_MS + 1000 * Math.random());

  const { holder, signalledAt, succession } = await inTurn(async () => {
    await producer.call("fill", 1);
    const { worker: holder } = await firstToHold(fleet);
    await producer.kill();
    await sleep(100 + 200 * Math.random());
    const others = fleet.filter((worker) => worker !== holder);
    const signalledAt = nowMs();
    holder.signal(signal);
    if (ageLocks) await (await loadContestant(entry.contestant)).ageLocks(store);
    if (restart) others.push(await startWorker(store));
    const succession = within(patienceMs, firstToHold(others));
    await within(QUIET_MS, succession);
    return { holder, signalledAt, succession };
  });

  const successor = await succession;
  if (!successor) return { takeoverMs: null };
  const takeoverMs = successor.beganAt - signalledAt;
  assert(takeoverMs > 0, "The job moved before the signal.");
  await successor.worker.call("release");
  await until("the successor's write", async () => (await countLedger(store)) > 0, { everyMs: 100 });
  if (signal !== "SIGSTOP") return { takeoverMs };

  holder.signal("SIGCONT");
  await holder.call("release");
  await sleep(ZOMBIE_MS);
  return { takeoverMs, zombieWrites: (await countLedger(store)) - 1 };
}

export const SIGNALS = ["SIGSTOP", "SIGKILL"];

export const INTERRUPTION_COLUMNS = { takeoverMs: "Signal to successor, ms", zombieWrites: "Zombie writes" };
