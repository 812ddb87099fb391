// The dashboard does what was asked and no more, and says what it did.
import { describe, expect, test } from "vitest";
import { ANY, message, task } from "watchbill";
import { emptyItems, gate, nodeOnNewStore, times, untilState } from "../support/nodes.js";
import { postgresUrl } from "../support/stores.js";
import { executablePath, http, useBrowser } from "./browser.js";
import { fill } from "./helpers.js";

const kind = postgresUrl ? "postgres" : "sqlite";
/** A node would prune tasks that died long ago. */
const JUST_DEAD = { state: "'dead'", endedAt: String(Date.now()) };

describe.skipIf(!executablePath)("actions in a browser", () => {
  const open = useBrowser();

  test("the second click of a double click does nothing, whatever has come under the pointer", async () => {
    const { store, node } = await nodeOnNewStore(kind, { http });
    await fill(store, 3, { ...JUST_DEAD, error: `'{"name":"E","message":"no"}'` });
    const { page, follow, see } = await open(`${node.url}/#/dead`);
    const posts: string[] = [];
    page.on("request", (request) => request.method() === "POST" && posts.push(new URL(request.url()).pathname));
    async function doubleClick(name: string, between: () => Promise<unknown>) {
      await page.getByRole("button", { name, exact: true }).first().click();
      await between();
      await page.mouse.down({ clickCount: 2 });
      await page.mouse.up({ clickCount: 2 });
    }
    await see("1 error among");
    await doubleClick("Retry", () => expect.poll(() => page.locator("tbody .id").count()).toBe(2));
    await follow("Overview");
    await doubleClick("Pause", () =>
      page.getByRole("button", { name: "Resume" }).and(page.locator("[aria-disabled=false]")).waitFor(),
    );
    await follow("Fleet");
    expect(posts).toEqual(["/api/retry", "/api/pause"]);
  });

  test("a bulk action shows its filter and its count, and changes just those tasks", async () => {
    const { store, node } = await nodeOnNewStore(kind, { http });
    await fill(store, 30, { key: "case when n <= 10 then 'acme' else 'other' end" });
    const { page, dialog, press, see } = await open(`${node.url}/#/tasks?state=waiting`);
    const key = page.getByLabel("Key", { exact: true });
    const listed = () => page.locator("tbody tr").count();

    await key.fill("acme");
    await press("Cancel all");
    await expect.poll(() => dialog.innerText()).toMatch(/State\s+waiting\s+Key\s+acme\s+Tasks\s+10\n/);
    await page.goBack();
    await dialog.waitFor({ state: "detached" });
    expect(await key.inputValue()).toBe("");

    await key.fill("acme");
    await key.press("Enter");
    await expect.poll(listed).toBe(10);
    // Escape empties a search box as its ✕ does.
    await key.press("Escape");
    await expect.poll(listed).toBe(30);

    await key.fill("acme");
    await press("Cancel all");
    await see("Cancel 10 tasks");
    await node.enqueue("job", undefined, { key: "acme" });
    await press("Cancel 10 tasks");
    await see("Cancelled 10 tasks.");
    expect(await node.counts()).toMatchObject({ cancelled: 10, waiting: 21 });
  });

  test("a change that fails says what was done and what is left, and goes on only when asked", async () => {
    const { store, node } = await nodeOnNewStore(kind, { http });
    await fill(store, 450, { ...JUST_DEAD, error: `'{"name":"E","message":"no"}'` });
    const { page, press, see } = await open(`${node.url}/#/dead`);
    let batches = 0;
    await page.route("**/api/retry?*", (route) => route.abort());
    await page.route("**/api/retry-many?*", (route) => (++batches === 2 ? route.abort() : route.continue()));
    await press("Retry");
    await see("may or may not have been made, and is not sent again");
    await press("Retry all");
    await press("Retry 450 tasks");
    await see("Retried 200 tasks. 250 of 450 are left.");
    expect(await node.counts()).toMatchObject({ dead: 250 });
    await press("Continue");
    await see("Retried 450 tasks.");
  });

  test("a change that the store did not answer is said to be in doubt", async () => {
    const { store, node } = await nodeOnNewStore(kind, { http });
    await fill(store, 1, {});
    const { page, press, see } = await open(node.url!);
    const json = { message: "The store is unavailable.", remedy: "Try again." };
    await page.route("**/api/pause?*", (route) => route.fulfill({ status: 503, json }));
    await press("Pause");
    await see("The store is unavailable.");
    expect(await page.getByRole("alert").innerText()).toContain("may have been made all the same");
  });

  test("Retry all on the list of one error names that error", async () => {
    const { store, node } = await nodeOnNewStore(kind, { http });
    await fill(store, 4, { ...JUST_DEAD, error: `'{"name":"E","step":"load","message":"No order ' || n || '"}'` });
    const { region, dialog, press, see } = await open(`${node.url}/#/dead`);
    await region("By error").getByRole("link", { name: "4" }).click();
    await see("The tasks of one error.");
    await press("Retry all");
    await see("Retry 4 tasks");
    expect(await dialog.innerText()).toMatch(/Step\s+load\s+Error\s+E: No order 4, and the like\s+Tasks\s+4/);
  });

  test("a trigger that makes no run says so", async () => {
    const { node } = await nodeOnNewStore(kind, { http });
    await node.schedules.set("acme", "digest", { cron: "30 8 1 7 *" });
    const { id } = await node.schedules.trigger("acme");
    const { page, press } = await open(`${node.url}/#/schedules`);
    await press("Trigger");
    await press("Run it now");
    expect(await page.locator(".toasts .good, dialog .bad").innerText()).toContain(
      `Its last run, ${id}, has not ended, so nothing was added.`,
    );
  });

  test("one group of dead letters is retried, and tasks are found by tag and time, and deleted", async () => {
    const { store, node } = await nodeOnNewStore(kind, { http });
    const error = `'{"name":"E","message":"' || case when n <= 4 then 'No order ' || n else 'Timeout' end || '"}'`;
    await fill(store, 9, { ...JUST_DEAD, error });
    await node.enqueueMany(
      "tagged",
      times(3, () => ({ input: 1, tags: ["customer:1"] })),
    );
    const { page, region, follow, press, see } = await open(`${node.url}/#/dead`);
    await region("By error").getByRole("row").filter({ hasText: "No order" }).getByRole("button").click();
    await press("Retry 4 tasks");
    await see("Retried 4 tasks.");
    expect(await node.counts()).toMatchObject({ dead: 5 });

    await follow("Tasks");
    await page.getByLabel("Enqueued before").fill("2000-01-01T00:00");
    await press("Search");
    await expect.poll(() => page.locator("tbody tr").count()).toBe(9);
    await page.getByLabel("Enqueued before").fill("");
    await page.getByLabel("Tag").fill("customer:1");
    await page.keyboard.press("Enter");
    await press("Delete all");
    await press("Delete 3 tasks");
    await see("No task matches");
    expect(await node.counts()).toMatchObject({ waiting: 4, dead: 5 });
  });

  test("a task is run now, retried with a corrected input and from a step, and deleted", async () => {
    const calls: string[] = [];
    const job = task("job", { retries: 0 }, async ({ to }: { to: string; at: Date }, run) => {
      await run.step("render", () => void calls.push("render"));
      await run.step("send", () => (to.includes("@") ? void calls.push(to) : Promise.reject(new Error("Bad address"))));
    });
    const { node } = await nodeOnNewStore(kind, { tasks: [job], http });
    const at = new Date(5);
    await node.enqueue(job, { to: "ada", at }, { id: "j", delay: "1d" });
    const { page, dialog, press, see } = await open(`${node.url}/#/task?id=j`);
    await press("Run now");
    await press("Edit input and retry");
    const input = dialog.getByRole("textbox");
    const stored = await input.inputValue();
    await input.fill("{ to");
    await press("Retry");
    await dialog.getByText("This is not valid JSON").waitFor();
    await input.fill(stored.replace("ada", "ada@example.com"));
    await press("Retry");
    expect((await untilState(node, "j", "done")).input).toEqual({ to: "ada@example.com", at });

    await page.locator("h1").getByText("done").waitFor();
    await press("Retry from here");
    await dialog.getByRole("button", { name: "Retry" }).click();
    await expect.poll(() => calls).toEqual(["render", "ada@example.com", "ada@example.com"]);
    await dialog.waitFor({ state: "detached" });
    await press("Delete");
    await press("Delete the task");
    await see("Deleted j.");
    expect(await node.get("j")).toBeUndefined();
  });

  test("a waiting task is answered from the page, with a message and with a tuple", async () => {
    const job = task("job", async (_, run) => [
      await run.receive("review", message("approval")),
      await run.waitFor("paid", ["paid", 7, ANY], { space: "orders" }),
    ]);
    const { node } = await nodeOnNewStore(kind, { tasks: [job], http });
    await node.enqueue(job, undefined, { id: "j" });
    const { dialog, row, follow, press, see } = await open(`${node.url}/#/task?id=j`);
    await see("Step review waits for the message approval");
    await press("Answer");
    await dialog.getByRole("textbox").fill('{"ok": true}');
    await press("Send");
    await see('["paid", 7, *] in the space orders');
    await follow("Waiters");
    await row("orders").getByRole("button", { name: "Answer" }).click();
    expect(await dialog.getByRole("textbox").inputValue()).toBe('["paid", 7, *]');
    await dialog.getByRole("textbox").fill('["paid", 7, "a/b"]');
    await press("Write");
    expect(await node.result("j")).toEqual([{ ok: true }, ["paid", 7, "a/b"]]);
  });

  test("a schedule is triggered, paused and deleted, and a limit is overridden", async () => {
    const digest = task("digest", { keep: { done: 1 } }, async () => {});
    const { open: release, opened } = gate();
    const sync = task("sync", { concurrency: 1 }, () => opened);
    const { node } = await nodeOnNewStore(kind, { tasks: [digest, sync], http });
    await node.schedules.set("acme", digest, { cron: "30 8 1 7 *", timeZone: "Asia/Tokyo" });
    await node.enqueueMany(sync, emptyItems(5) as never);
    const { dialog, row, follow, press, see } = await open(`${node.url}/#/schedules`);
    await row(/Jul 1, \d{4}.*08:30:00 GMT\+9.*never/).waitFor();
    await press("Trigger");
    await press("Run it now");
    await row(/done (now|\S+ ago).*no longer kept/).waitFor();
    await press("Pause");
    await row("paused").waitFor();
    expect(await row("acme").innerText()).not.toMatch(/in \d/);
    await press("Delete");
    await press("Delete the schedule");
    await see("No schedules");

    await follow("Limits");
    await row("1 / 1").getByRole("button", { name: "Override" }).click();
    await dialog.getByLabel("At once").fill("3");
    await press("Save");
    await row("3 / 3").waitFor();
    await press("Clear");
    await press("Clear the override");
    await row("3 / 1").waitFor();
    release();
  });
});
