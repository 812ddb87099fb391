import { existsSync } from "node:fs";
import { expect, test } from "vitest";
import { newStore } from "../support/stores.js";
import { cliFor } from "./cli.js";

test("`schedules` sets, triggers, lists in the schedule's own zone, pauses and deletes", async () => {
  const store = await newStore("sqlite");
  const { run, json } = cliFor(store);
  const bad = await run("schedules", "set", "s", "job", "--cron", "0 7 * * *", "--time-zone", "Oslo");
  expect([bad.code, bad.stderr, existsSync(store.location)]).toEqual([2, expect.stringContaining("IANA"), false]);

  const settings = ["--cron", "0 7 * * *", "--time-zone", "Asia/Tokyo", "--tag", "a", "--tag", "b"];
  expect(await json("schedules", "set", "s", "job", '{"n":1}', ...settings)).toMatchObject({
    input: { n: 1 },
    tags: ["a", "b"],
    nextAt: expect.stringContaining("T22:00:00"),
  });
  expect(await json("schedules", "trigger", "s")).toMatchObject({ created: true });
  expect((await run("schedules")).stdout).toMatch(
    /^s +job +0 7 \* \* \* +Asia\/Tokyo +[\d-]+ 07:00:00 .* waiting +0$/m,
  );
  expect(await json("schedules", "pause", "s")).toEqual({ id: "s", paused: true });
  expect(await json("schedules", "delete", "s")).toEqual({ id: "s", deleted: true });
  expect(await run("schedules", "resume", "s")).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("no schedule"),
  });
});
