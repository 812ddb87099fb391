import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import type { Restart, Strategy } from "../../src/supervision/index.js";
import { Stage } from "./stage.js";

interface Trace {
  strategy: string;
  maxRestarts: number;
  children: { id: string; restart: Restart }[];
  onStart: string[];
  steps: { child: string; exit: "crash" | "normal"; then: string[] }[];
  onStop: string[];
}

const traces: Trace[] = readFileSync(new URL("./data/otp-supervisor-traces.jsonl", import.meta.url), "utf8")
  .trim()
  .split("\n")
  .map((line) => JSON.parse(line));

test("all 60 traces are there", () => {
  expect(traces).toHaveLength(60);
});

test.each(traces)("trace %$ of Erlang/OTP ($strategy) is reproduced, without backoff and with it", async (trace) => {
  for (const backoff of [false, {}] as const) {
    const stage = new Stage();
    const tree = stage.supervisor({
      strategy: trace.strategy.replaceAll("_", "-") as Strategy,
      maxRestarts: trace.maxRestarts,
      within: "60s",
      backoff,
      children: trace.children.map(({ id, restart }) => stage.child(id, { restart })),
    });
    await tree.start();
    expect(await stage.after()).toEqual(trace.onStart);
    for (const step of trace.steps) {
      const atOnce = await (step.exit === "crash" ? stage.crash(step.child) : stage.finish(step.child));
      expect([...atOnce, ...(backoff ? await stage.after(5000) : [])]).toEqual(step.then);
    }
    await tree.stop();
    expect(await stage.after()).toEqual(trace.onStop);
    expect(stage.clock.nextTimerAt()).toBeUndefined();
  }
});
