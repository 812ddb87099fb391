import { describe, expect, test } from "vitest";
import { PermanentError, task } from "watchbill";
import { z } from "zod";
import { connectClient, recordingLogger, startNode, startTestNode, times } from "../support/nodes.js";
import { newStore, onBothStores } from "../support/stores.js";
import { begin, makeDue, YEARLY } from "./schedules.js";

const HOURLY = "0 * * * *";
const now = "2030-01-01T00:10Z";
const at = (time: string) => new Date(`2030-01-01T${time}Z`);

describe("on simulated time", () => {
  test("each schedule of a task runs with its own input and tags, in its own zone", async () => {
    const ran: string[] = [];
    const options = { version: 3, key: (who: string) => who, tags: (who: string) => [`user:${who}`] };
    const digest = task("digest", options, (who, run) => void ran.push(`${who} ${run.scheduledAt.getUTCHours()}`));
    const node = await startTestNode({ tasks: [digest], now });
    const set = await node.schedules.set("a", digest, { cron: "0 7 * * *", timeZone: "Europe/Oslo", input: "ada" });
    await node.schedules.set("b", "digest", { cron: "0 7 * * *", input: "bo", tags: ["team:1"] });
    expect(set).toMatchObject({ id: "a", name: "digest", source: "runtime", input: "ada", nextAt: at("06:00") });
    await node.advance("2d");
    expect(ran).toEqual(["ada 6", "bo 7", "ada 6", "bo 7"]);
    const run = await node.get("schedule:b@2030-01-01T07:00:00.000Z");
    expect([run?.key, run?.version, run?.tags]).toEqual(["bo", 3, ["team:1", "user:bo"]]);
    expect([await node.schedules.delete("a"), await node.schedules.delete("a")]).toEqual([true, false]);
    await node.advance("1d");
    expect(ran.slice(4)).toEqual(["bo 7"]);
  });

  test("a tick stays due when only the input is set again, and moves with the pattern", async () => {
    const job = task("job", (input: number) => input);
    const node = await startTestNode({ tasks: [job], now });
    await node.schedules.set("s", job, { cron: HOURLY, input: 1 });
    await node.pause(job);
    await node.advance("1h");
    for (const input of [1, 2])
      expect((await node.schedules.set("s", job, { cron: HOURLY, input })).nextAt).toEqual(at("01:00"));
    await node.resume(job);
    await node.runUntilIdle();
    expect((await node.list()).tasks).toMatchObject([{ input: 2, state: "done" }]);
    expect((await node.schedules.set("s", job, { cron: "30 * * * *", input: 2 })).nextAt).toEqual(at("01:30"));
  });

  test("a pause outlasts `set`, and its ticks count as missed", async () => {
    const job = task("job", () => {});
    const node = await startTestNode({ tasks: [job], now });
    await node.schedules.set("s", job, { cron: "5 * * * *" });
    await node.schedules.pause("s");
    expect(await node.schedules.set("s", job, { cron: HOURLY })).toMatchObject({ paused: true, nextAt: undefined });
    await node.advance("5h");
    expect((await node.list()).tasks).toEqual([]);
    await node.schedules.resume("s");
    await node.runUntilIdle();
    expect(await node.schedules.get("s")).toMatchObject({ skipped: 4, lastRun: { at: at("05:00"), state: "done" } });
  });

  test("ticks and triggers do not overlap a run, and its outcome outlives its task", async () => {
    const job = task("job", { keep: { dead: "1m" } }, async (_, run) => {
      await run.sleep("work", "2h");
      throw new PermanentError("no");
    });
    const node = await startTestNode({ tasks: [job], now });
    await node.schedules.set("s", job, { cron: HOURLY, tags: ["t"] });
    const { id, created } = await node.schedules.trigger("s");
    expect([created, await node.schedules.trigger("s")]).toEqual([true, { id, created: false }]);
    expect((await node.get(id))?.tags).toEqual(["t"]);
    await node.advance("160m");
    await node.advance("5m");
    expect(await node.get(id)).toBeUndefined();
    expect(await node.schedules.get("s")).toMatchObject({
      skipped: 2,
      nextAt: at("03:00"),
      lastRun: { id, at: at("00:10"), state: "dead", endedAt: at("02:10"), deleted: true },
    });
  });

  test("`maxWaiting` skips the ticks that do not fit, and says so", async () => {
    const job = task("job", { maxWaiting: 2 }, () => {});
    const node = await startTestNode({ tasks: [job], now });
    for (const id of ["a", "b", "c"]) await node.schedules.set(id, job, { cron: HOURLY });
    await node.advance("1h");
    expect((await node.counts()).done).toBe(2);
    const { schedules } = await node.schedules.list({ failing: true });
    expect(schedules).toMatchObject([{ skipped: 1, error: expect.stringContaining("at most 2") }]);
  });

  test("bad input is refused, and changes nothing", async () => {
    const job = task("job", { input: z.number(), cron: YEARLY }, () => {});
    const node = await startTestNode({ tasks: [job], now });
    const good = { cron: HOURLY, input: 1 };
    await node.schedules.set("s", job, good);
    const before = await node.schedules.list();
    for (const [bad, message] of [
      [{ cron: "61 * * * *" }, "five fields"],
      [{ cron: "0 0 30 2 *" }, "never ticks"],
      [{ cron: undefined }, "`cron` cannot be undefined"],
      [{ timeZone: "Mars/Olympus" }, "`timeZone` cannot be"],
      [{ timezone: "UTC" }, 'Did you mean "timeZone"'],
      [{ input: "one" }, "expected number"],
      [{ overlap: "never" }, "`overlap` cannot be"],
      [{ tags: [""] }, "`tags[0]` cannot be"],
    ] as const)
      await expect(node.schedules.set("s", job, { ...good, ...bad } as never)).rejects.toThrow(message);
    await expect(node.schedules.set("cron:job", job, good)).rejects.toThrow("does not begin with");
    await expect(node.schedules.delete("cron:job")).rejects.toThrow("would restore it");
    for (const method of ["pause", "resume", "trigger"] as const)
      await expect(node.schedules[method]("none")).rejects.toMatchObject({ code: "NOT_FOUND" });
    expect(await node.schedules.list()).toEqual(before);
  });
});

onBothStores((kind) => {
  test("writes commit and roll back with the caller's transaction, and lists come by the page", async () => {
    const store = await newStore(kind);
    const client = connectClient(store);
    const { schedules } = client;
    await Promise.all(["gone", "held", "woken"].map((id) => schedules.set(id, "job", { cron: YEARLY })));
    await schedules.pause("woken");
    const before = await schedules.list();
    for (const how of ["rollback", "commit"]) {
      expect([await schedules.list(), (await client.counts()).waiting]).toEqual([before, 0]);
      const { tx, end } = await begin(store);
      const set = await schedules.set("new", "other", { cron: YEARLY, input: 1n, tx });
      expect(set).toMatchObject({ input: 1n, skipped: 0, paused: false, nextAt: before.schedules[0].nextAt });
      await schedules.trigger("new", { tx });
      await schedules.pause("held", { tx });
      await schedules.resume("woken", { tx });
      expect(await schedules.delete("gone", { tx })).toBe(true);
      await end(how);
    }
    const first = await schedules.list({ limit: 2 });
    expect(first.schedules).toMatchObject([{ id: "held", paused: true }, { lastRun: { state: "waiting" } }]);
    expect(await schedules.list({ name: "job", cursor: first.cursor })).toMatchObject({
      schedules: [{ id: "woken", paused: false }],
      cursor: undefined,
    });
  });

  test("two nodes make one run for each schedule, a bad schedule fails alone, and a deploy changes none", async () => {
    const store = await newStore(kind);
    const { schedules } = connectClient(store);
    const inputs = {
      ...Object.fromEntries(times(30, (index) => [`s${index}`, index])),
      job: 30,
      "bad input": "x",
      "bad zone": 31,
      refused: 32,
    };
    await Promise.all(Object.entries(inputs).map(([id, input]) => schedules.set(id, "job", { cron: YEARLY, input })));
    await store.query(
      `update watchbill.schedules set spec = replace(spec, 'UTC', 'Mars/Olympus') where id = 'bad zone'`,
    );
    await store.query(
      kind === "postgres"
        ? "alter table watchbill.tasks add constraint no_32 check (input <> '32')"
        : "create trigger no_32 before insert on watchbill.tasks when new.input = '32' begin select raise(abort, 'no_32'); end",
    );
    await makeDue(store);
    const ran: number[] = [];
    const logger = recordingLogger();
    const job = (options) => task("job", { input: z.number(), ...options }, (input) => void ran.push(input));
    const nodes = await Promise.all([1, 2].map(() => startNode(store, { tasks: [job({ cron: YEARLY })], logger })));
    await expect.poll(() => ran.toSorted((a, b) => a - b)).toEqual(times(31, (index) => index));
    await expect
      .poll(async () => (await schedules.list({ failing: true })).schedules)
      .toMatchObject([
        { id: "bad input", skipped: 1, error: expect.stringContaining("expected number") },
        { id: "bad zone", skipped: 0, error: expect.stringContaining("Mars/Olympus") },
        { id: "refused", skipped: 0, error: expect.stringContaining("no_32") },
      ]);
    await expect.poll(() => logger.lines.filter((line) => line.schedule)).not.toEqual([]);
    await expect.poll(async () => (await nodes[0].health()).problems.map(({ code }) => code)).toContain("schedule");

    const before = (await schedules.list()).schedules;
    expect(before.filter(({ source }) => source === "code")).toMatchObject([{ id: "cron:job" }]);
    await Promise.all(nodes.map((node) => node.stop()));
    await startNode(store, { tasks: [job({})] });
    const settings = (list) => list.map(({ id, cron, input, nextAt }) => ({ id, cron, input, nextAt }));
    expect(settings((await schedules.list()).schedules)).toEqual(
      settings(before.filter(({ id }) => id !== "cron:job")),
    );
    await connectClient(store).deleteMany({ name: "job" });
    expect((await schedules.get("job"))?.lastRun).toMatchObject({ state: "done", deleted: true });
  });
});
