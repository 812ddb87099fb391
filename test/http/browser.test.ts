import { once } from "node:events";
import { serve } from "@hono/node-server";
import { describe, expect, onTestFinished, test } from "vitest";
import { task } from "watchbill";
import { dashboard } from "watchbill/dashboard";
import { VERSION } from "../../src/base/version.js";
import { launch } from "../cli/cli.js";
import { connectClient, nodeOnNewStore, untilState } from "../support/nodes.js";
import { newStore, postgresUrl } from "../support/stores.js";
import { executablePath, http, useBrowser } from "./browser.js";
import { startWorker, TOKEN } from "./helpers.js";

describe.skipIf(!executablePath)("in a browser", () => {
  const open = useBrowser();

  test("a worker is killed, and its takeover appears in the fleet and in the task's timeline", async () => {
    const store = await newStore(postgresUrl ? "postgres" : "sqlite");
    const doomed = await startWorker(store);
    await connectClient(store).enqueue("order", { total: 5n }, { id: "order:1" });
    await expect.poll(() => doomed.messages).toContainEqual({ charging: "order:1" });
    const heir = await startWorker(store, { finishes: true });
    const server = launch(["dashboard", "--http", "0", "--json", "--store", store.location]);
    onTestFinished(() => void server.child.kill("SIGKILL"));
    await expect.poll(() => server.output.stdout).toContain("\n");

    const { page, region, follow, see } = await open(JSON.parse(server.output.stdout).link);
    await region("Throughput").locator("canvas").waitFor();
    expect(page.url()).not.toContain("token");
    await follow("Fleet");
    // The slots and the version come by gossip.
    await region("Nodes")
      .getByRole("row")
      .filter({ hasText: doomed.id })
      .filter({ hasText: new RegExp(`1 / 24.*${VERSION}`) })
      .waitFor();
    await region("Singletons").getByText(doomed.id).waitFor();
    await doomed.kill();
    await region("Recent evictions").getByRole("row").filter({ hasText: doomed.id }).getByText("gone").waitFor();
    await region("Singletons").getByText(heir.id).waitFor();

    await page.keyboard.press("/");
    await page.keyboard.type("order:1\n");
    await expect
      .poll(() => page.locator(".timeline li > :first-child").allInnerTexts())
      .toEqual([
        "Enqueued",
        `Started on ${doomed.id}`,
        "Recorded reserve",
        `Taken over from ${doomed.id}\n\nIts process had ended.`,
        `Started on ${heir.id}`,
        "Recorded charge",
        "Done",
      ]);
    await see("{ total: 5n }");
    await region("Steps").getByText("'reserved'").waitFor();
    await follow("Overview");
    await see("1 takeover in the charts");
    server.child.kill("SIGINT");
    expect(await server.ended).toMatchObject({ code: 0, stderr: "" });
    await see("The dashboard's server does not answer.");
  });

  test("dead tasks are retried, one by keyboard and the rest in bulk; a name is paused, and a task cancelled", async () => {
    let isBroken = true;
    const mail = task("mail", { retries: 0 }, async () =>
      isBroken ? Promise.reject(new Error("SMTP is down")) : "sent",
    );
    const { node } = await nodeOnNewStore("sqlite", { tasks: [mail], http });
    await node.enqueueMany(
      mail,
      Array.from({ length: 60 }, (_, n) => ({ input: undefined, id: `mail:${n}` })),
    );
    await expect.poll(() => node.counts()).toMatchObject({ dead: 60 });
    isBroken = false;

    const { page, follow, press, see } = await open(`${node.url}/#/dead`);
    await see("Error: SMTP is down");
    await follow("Next page");
    await see("Previous page");
    const link = page.locator("tbody .id").last();
    const id = await link.innerText();
    await link.focus();
    await page.keyboard.press("Tab");
    await page.keyboard.press("Enter");
    await untilState(node, id, "done");
    expect(await node.counts()).toMatchObject({ dead: 59 });
    await press("Retry all");
    await press("Retry 59 tasks");
    await see("Retried 59 tasks.");
    await see("No dead letters");
    await expect.poll(() => node.counts()).toMatchObject({ done: 60 });

    await follow("Overview");
    await press("Pause");
    await see("Paused mail.");
    await node.enqueueMany(
      mail,
      ["unwanted", "wanted"].map((id) => ({ input: undefined, id })),
    );
    await page.goto(`${node.url}/#/task?id=unwanted`);
    await see("Its name is paused.");
    await press("Cancel");
    await press("Cancel the task");
    await untilState(node, "unwanted", "cancelled");
    await follow("Overview");
    await press("Resume");
    await untilState(node, "wanted", "done");
  });

  test("HTML is shown as text on every page, and no page is wider than a phone", async () => {
    const html = `<img src=x onerror="document.title='ran'"></script><b>${"long".repeat(20)}</b>`;
    const evil = task(html, { retries: 0, key: () => html, cron: "0 0 1 1 *" }, async (_, run) => {
      await run.step(`${html} 1`, () => html);
      await run.step(html, () => Promise.reject(new Error(html)));
    });
    const { node } = await nodeOnNewStore("sqlite", { tasks: [evil], http });
    await untilState(node, (await node.enqueue(evil, { html } as never, { id: html, meta: html })).id, "dead");
    await node.space(html).write([html]);
    await node.pause(evil, { key: html });
    await node.setLimit(evil, { key: html, concurrency: 1 });

    const { page } = await open(node.url!, 390);
    for (const route of [
      "overview",
      "tasks",
      "dead",
      "schedules",
      "limits",
      "spaces",
      `task?${new URLSearchParams({ id: html })}`,
    ]) {
      await page.goto(`${node.url}/#/${route}`);
      await expect.poll(() => page.title()).toMatch(new RegExp(route.slice(0, 4), "i"));
      await page.locator("main .card").getByText("<img src=x").filter({ visible: true }).first().waitFor();
      expect(await page.locator("img, main script, main b:has-text('long')").count(), route).toBe(0);
      expect(await page.evaluate("document.documentElement.scrollWidth"), route).toBe(390);
    }
    expect(await page.getByRole("region", { name: "Input" }).innerText()).toContain(html);
  });

  test("mounted under a path, it asks for its token and then shows an empty store", async () => {
    const fetch = dashboard(connectClient(await newStore("sqlite")), { basePath: "/admin/tasks", token: TOKEN });
    const server = serve({ fetch, hostname: "127.0.0.1", port: 0, overrideGlobalObjects: false });
    onTestFinished(() => void server.close());
    await once(server, "listening");

    const { page, follow, see } = await open(
      `http://127.0.0.1:${(server.address() as { port: number }).port}/admin/tasks`,
    );
    const enter = (token: string) =>
      page
        .getByLabel("token")
        .fill(token)
        .then(() => page.keyboard.press("Enter"));
    await enter("wrong é");
    await see("That token is wrong.");
    await enter(TOKEN);
    await see("No node is running on this store.");
    const empty = {
      Tasks: "They appear here",
      Dead: "No dead letters",
      Fleet: "Tasks wait safely",
      Schedules: "No schedules",
      Tuple: "Every space is empty",
    };
    for (const [name, text] of Object.entries(empty)) await follow(name).then(() => see(text));
    await page.getByRole("searchbox", { name: "Find a task" }).fill("nobody");
    await page.keyboard.press("Enter");
    await see('There is no task "nobody".');
    expect(await page.getByRole("searchbox", { name: "Find a task" }).inputValue()).toBe("");
  });
});
