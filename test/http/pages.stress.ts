// What the dashboard's pages say is true, and can be read on any screen.
import { randomUUID } from "node:crypto";
import { describe, expect, test } from "vitest";
import { task } from "watchbill";
import { gate, nodeOnNewStore, startNode, times, untilState } from "../support/nodes.js";
import { newStore, postgresUrl } from "../support/stores.js";
import { executablePath, http, serveAlone, useBrowser } from "./browser.js";
import { fill, migrated, startWorker } from "./helpers.js";

const kind = postgresUrl ? "postgres" : "sqlite";

describe.skipIf(!executablePath)("pages in a browser", () => {
  const open = useBrowser();

  test("with every worker dead, nothing reads as running or as held", async () => {
    const { store, client } = await migrated(kind);
    const worker = await startWorker(store);
    await client.enqueue("order", undefined, { id: "o" });
    await expect.poll(() => worker.messages).toContainEqual({ charging: "o" });
    await expect.poll(() => store.query("select 1 from watchbill.singletons where owner is not null")).toHaveLength(1);
    await worker.kill();
    await store.query("update watchbill.nodes set heartbeat_at = heartbeat_at - 60000");
    const { page, region, follow, see } = await open(await serveAlone(client));
    await see("no node has taken its work over");
    expect(await page.locator(".tile").first().innerText()).toMatch(/^Running\s+0\s+1 held by nodes that have stopped/);
    await follow("Fleet");
    await region("Nodes").getByText("stale").waitFor();
    await region("Singletons").getByText("vacant").waitFor();
  });

  test("a schedule that drops its ticks behind a failing run says so", async () => {
    const report = task("report", { cron: "* * * * * *", backoff: { initial: "1h" } }, () =>
      Promise.reject(new Error("no")),
    );
    const { node } = await nodeOnNewStore(kind, { tasks: [report], http });
    const { row, follow, see } = await open(node.url!);
    await see("Schedules are dropping their ticks");
    await follow("Schedules");
    await row("dropping ticks").waitFor();
  });

  test("a parent shows how far it is, and which child failed", async () => {
    const child = task("child", { retries: 0 }, async (n: number) =>
      n === 3 ? Promise.reject(new Error("Third")) : n,
    );
    const parent = task("parent", async (_, run) => {
      const items = times(60, (n) => ({ input: n, delay: n < 50 ? 0 : 3_600_000 }));
      await run.join("all", await run.spawnMany("children", child, items));
    });
    const { node } = await nodeOnNewStore(kind, { tasks: [parent, child], http });
    await node.enqueue(parent, undefined, { id: "p" });
    const { page, region, follow } = await open(`${node.url}/#/task?id=p`);
    await expect
      .poll(() => region("Children").innerText())
      .toMatch(/List all 60\s+49 done\s+1 dead\s+10 scheduled.*Error: Third/s);
    await follow("10 scheduled");
    await expect.poll(() => page.locator("tbody tr").count()).toBe(10);
  });

  test("every step can be reached and opened whole, an error shows its code, and a stream is live", async () => {
    const { open: release, opened } = gate();
    const job = task("job", { retries: 1, backoff: { initial: 1 } }, async (_, run) => {
      await run.step("deep", () => ({ pad: "x".repeat(400), a: { b: { c: { d: { e: "bottom" } } } } }));
      await Promise.all(times(600, (n) => run.step(`step ${n}`, () => n)));
      await run.step("talk", async ({ emit }) => {
        await emit(run.attempt === 1 ? "First try" : "Second try");
        await opened;
        throw Object.assign(new Error("Refused"), { code: "EQUOTA", status: 429 });
      });
    });
    const { node } = await nodeOnNewStore(kind, { tasks: [job], http });
    await node.enqueue(job, undefined, { id: "j" });
    const { dialog, region, press } = await open(`${node.url}/#/task?id=j`);
    await region("Stream").getByText("First try").waitFor();
    release();
    await untilState(node, "j", "dead");
    await expect.poll(() => region("Stream").locator("pre").innerText()).toMatch(/^talk\s+Second try$/);
    await region("Error")
      .getByText(/code: EQUOTA\s+status: 429/)
      .waitFor();
    await region("Timeline").getByRole("button", { name: "First" }).click();
    await region("Timeline").getByText("Enqueued").waitFor();
    await region("Steps").getByRole("button", { name: "First" }).click();
    await press("Show all");
    await dialog.getByText("'bottom'").waitFor();
  });

  test("what one node has done is charted by another, also for the keyboard", async () => {
    const store = await newStore(kind);
    const job = task("job", async () => {});
    const first = await startNode(store, { tasks: [job] });
    await first.enqueueMany(
      job,
      times(7, () => ({ input: undefined })),
    );
    await first.drain();
    const { page, region, row } = await open(`${(await startNode(store, { http })).url}/#/history?span=7d`);
    await row(/^job700/).waitFor();
    await region("Done").getByRole("img").focus();
    await page.keyboard.press("ArrowLeft");
    await region("Done").getByRole("status").getByText("job").waitFor();
  });

  test("a list says when it stands still, has a previous page, and Back returns to the same place", async () => {
    const { store, node } = await nodeOnNewStore(kind, { http });
    await fill(store, 160, {});
    const { page, row, follow, see } = await open(`${node.url}/#/tasks`);
    await page.getByRole("link", { name: "t160" }).hover();
    await see("This list stands still");
    for (const [link, id] of [
      ["Next page", "t110"],
      ["Next page", "t60"],
      ["Previous page", "t110"],
    ]) {
      await follow(link);
      await row(id).waitFor();
    }
    await page.getByRole("link", { name: "t70" }).scrollIntoViewIfNeeded();
    const position = await page.evaluate("scrollY");
    expect(position).toBeGreaterThan(500);
    await follow("t70");
    await see("Timeline");
    await page.goBack();
    await expect.poll(() => page.evaluate("scrollY")).toBe(position);
    await page.getByLabel("Exact times").check();
    await row(/t70.*Jan 1, 1970|t70.*Dec 31, 1969/).waitFor();
  });

  test("a list that cannot be refreshed says so, though the rest of the page is live", async () => {
    const { store, client } = await migrated(kind);
    await fill(store, 1, {});
    const { page, row, see } = await open(`${await serveAlone(client)}/#/tasks`);
    await row("t1").waitFor();
    await page.route("**/api/tasks", (route) => route.fulfill({ status: 504 }));
    await see("status 504. This page keeps trying. What you see is from before.");
    await page.unrouteAll();
    await page.getByRole("alert").waitFor({ state: "detached" });
  });

  test("a task that ended after the last summary is not said to end in the future", async () => {
    const { store, client } = await migrated(kind);
    const { page, row, see } = await open(`${await serveAlone(client)}/#/tasks`);
    await see("No tasks yet");
    await page.route("**/api/summary", () => {});
    await page.waitForTimeout(4000);
    await fill(store, 1, { state: "'done'", endedAt: String(Date.now()) });
    expect(await row("t1").innerText()).toMatch(/ended (now|\S+ ago)/);
  });

  test("more names and spaces than are shown bring a notice", async () => {
    const { store, client } = await migrated(kind);
    await fill(store, 501, { name: "'name' || n" });
    await Promise.all(times(101, (n) => client.space(`space${n}`).write([n])));
    const { follow, see } = await open(await serveAlone(client));
    await see("There are more than 500 names");
    await follow("Tuple spaces");
    await see("There are more than these 100 spaces.");
  });

  test("a search goes on by itself past pieces with no match, and can be begun again", async () => {
    const { store, client } = await migrated(kind);
    await fill(store, 10_100, { key: "'k'", name: "case when n = 7 then 'rare' else 'job' end" });
    const { row, follow } = await open(`${await serveAlone(client)}/#/tasks?key=k&name=rare`);
    await row("t7").waitFor();
    await client.enqueue("rare", undefined, { id: "newest", key: "k" });
    await follow("Search again");
    await row("newest").waitFor();
  });

  test.each([390, 820, 1280])("at %i px no text is cut or hidden, and no fact is only in a title", async (width) => {
    const name = `${"synchronise-the-contacts-".repeat(3)}europe`;
    const job = task(
      name,
      { retries: 0, cron: "0 3 1 1 *", concurrency: 20, throttle: { max: 1000, per: "1m" } },
      (_, run) => run.step("upload", () => Promise.reject(new Error("The bucket refused the upload"))),
    );
    const { node } = await nodeOnNewStore(kind, { tasks: [job], http });
    await untilState(node, (await node.enqueue(job, undefined, { id: randomUUID() })).id, "dead");
    await node.setLimit(job, { concurrency: 40, throttle: { max: 6000, per: "1m" } });
    const { page } = await open(node.url!, width);
    const wanted = {
      dead: [name, "upload"],
      tasks: [name, "upload"],
      schedules: ["0 3 1 1 *"],
      overview: [name],
      fleet: [node.id],
      limits: [name],
    };
    for (const [route, texts] of Object.entries(wanted)) {
      await page.goto(`${node.url}/#/${route}`);
      await expect.poll(() => page.title()).toMatch(new RegExp(route, "i"));
      for (const text of texts) await page.locator("tbody").getByText(text, { exact: true }).last().waitFor();
      const cut =
        "[...document.querySelectorAll('html, .scroll, td')].filter((e) => e.scrollWidth > e.clientWidth + 1).length";
      expect([await page.evaluate(cut), await page.locator("body [title]").count()], route).toEqual([0, 0]);
      if (route === "dead")
        expect((await page.locator("td.wide").last().boundingBox())?.width).toBeGreaterThanOrEqual(200);
    }
  });
});
