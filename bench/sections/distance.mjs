import { labelsOf } from "../harness/report.mjs";
import * as drain from "./drain.mjs";
import * as enqueue from "./enqueue.mjs";
import * as latency from "./latency.mjs";

export const about = "The main cases again, with 2 ms more for each round trip to PostgreSQL";

const SECTIONS = { drain, enqueue, latency };

export const cases = [
  ["drain", "noop watchbill defaults"],
  ["drain", "noop graphile-worker tuned"],
  ["drain", "noop pg-boss tuned"],
  ["drain", "write watchbill defaults"],
  ["drain", "write pg-boss tuned"],
  ["drain", "keyed watchbill defaults"],
  ["drain", "keyed pg-boss tuned"],
  ["drain", "steps watchbill defaults"],
  ["drain", "steps openworkflow tuned"],
  ["enqueue", "watchbill defaults"],
  ["enqueue", "graphile-worker defaults"],
  ["enqueue", "pg-boss tuned"],
  ["latency", "watchbill defaults"],
  ["latency", "graphile-worker defaults"],
].map(([section, labels]) => {
  const isWanted = (entry) => [...labels.split(" "), "postgres"].every((label) => labelsOf(entry).includes(label));
  return { ...SECTIONS[section].cases.find(isWanted), section, variant: `far-${section}`, roundTripMs: 2 };
});

export const columns = { rate: drain.columns.rate, ...enqueue.columns, ...latency.columns };

export const measure = (entry, lab) => SECTIONS[entry.section].measure(entry, lab);

export const targets = () => [];
