// Runs one contestant's jobs, and notes when each began.
import { loadContestant } from "../contestants/index.mjs";
import { nowMs } from "../harness/time.mjs";

const JOBS_PER_WEIGHING = 1024;

let startWorker;

export async function load({ contestant, work = "noop", settings = {} }, store) {
  const module = await loadContestant(contestant);
  startWorker = (begin) => module.startWorker(store, settings, { work, begin });
}

let beganAt;
const tally = { ran: 0, repeats: 0 };
let goal;

/** Keeps count of the jobs numbered below `jobs`. */
export async function start(jobs = 0) {
  beganAt = new Float64Array(jobs);
  tally.startedAt = nowMs();
  await startWorker((n) => {
    if (n >= jobs) return;
    if (beganAt[n] > 0) {
      tally.repeats++;
      return;
    }
    if (tally.ran % JOBS_PER_WEIGHING === 0) weigh();
    tally.lastAt = beganAt[n] = nowMs();
    tally.firstAt ??= tally.lastAt;
    if (++tally.ran === goal?.count) goal.resolve({ ...tally });
  });
}

export const readTally = () => tally;

/** Answers once `count` different jobs have begun. */
export function whenRan(count) {
  return tally.ran >= count ? tally : new Promise((resolve) => (goal = { count, resolve }));
}

export const readBeginnings = () => [...beganAt];

let peakMemoryMb = 0;

/** The system's own peak is no use: a process inherits it from the one that forked it. */
function weigh() {
  const memoryMb = process.memoryUsage.rss() / 1e6;
  peakMemoryMb = Math.max(peakMemoryMb, memoryMb);
  return memoryMb;
}

export function readUsage() {
  const { user, system } = process.cpuUsage();
  return { at: nowMs(), cpuMs: (user + system) / 1000, memoryMb: weigh(), peakMemoryMb };
}

let hold;
const holding = new Promise((resolve) => (hold = resolve));
let letGo;

/** Stops a job at its first line, until `release`. */
export async function startHolding() {
  await startWorker(() => {
    hold(nowMs());
    return new Promise((resolve) => (letGo = resolve));
  });
}

/** Gives the time at which it began a job. */
export const whenHolding = () => holding;

export const release = () => letGo();
