import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import type { Restart, Strategy } from "watchbill/supervision";
import { ScriptedChildren } from "../scripted-children.js";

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
    const scripted = new ScriptedChildren();
    const tree = scripted.supervisor({
      strategy: trace.strategy.replaceAll("_", "-") as Strategy,
      maxRestarts: trace.maxRestarts,
      within: "60s",
      backoff,
      children: trace.children.map(({ id, restart }) => scripted.child(id, { restart })),
    });
    await tree.start();
    expect(await scripted.after()).toEqual(trace.onStart);
    for (const step of trace.steps) {
      const atOnce = await (step.exit === "crash" ? scripted.crash(step.child) : scripted.finish(step.child));
      expect([...atOnce, ...(backoff ? await scripted.after(5000) : [])]).toEqual(step.then);
    }
    await tree.stop();
    expect(await scripted.after()).toEqual(trace.onStop);
    expect(scripted.clock.nextTimerAt()).toBeUndefined();
  }
});
