// Chats with the agent in support-agent/ through a real browser, kills its workers at the worst moments, and checks what
// the page shows. It needs Chromium and the package playwright-core.
import assert from "node:assert/strict";
import { once } from "node:events";
import { existsSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { serve } from "@hono/node-server";
import { chromium } from "playwright-core";
import { connect } from "watchbill";
import { supervisor } from "watchbill/supervision";
import { SCRIPT, startMockApi, UNFINISHED } from "./support-agent/mock-api.mjs";
import { createApp } from "./support-agent/web.mjs";

const executablePath = ["chromium", "chromium-browser", "google-chrome"]
  .flatMap((name) => process.env.PATH.split(delimiter).map((folder) => join(folder, name)))
  .find((path) => existsSync(path));
assert.ok(executablePath, "Put chromium on PATH (Debian: apt-get install chromium).");

const folder = mkdtempSync(join(tmpdir(), "watchbill-agent-"));
const store = join(folder, "agent.db");
const client = connect({ store });
const api = await startMockApi();
const web = serve({ fetch: createApp(client).fetch, hostname: "127.0.0.1", port: 0 });
await once(web, "listening");
const site = `http://127.0.0.1:${web.address().port}`;
let resumes = 0;
web.on("request", ({ headers }) => (resumes += "last-event-id" in headers ? 1 : 0));

const ids = ["one", "two"];
const env = { WATCHBILL_STORE: store, AGENT_API: api.url };
const workers = supervisor({
  maxRestarts: Infinity,
  children: ids.map((id) => ({ id, process: new URL("./support-agent/worker.mjs", import.meta.url), env })),
});
// An exit that nobody listens for is printed as a warning, and these are on purpose.
workers.on("exit", () => {});
const killWorkers = () => ids.forEach((id) => workers.kill(id));
const [browser] = await Promise.all([
  chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] }),
  workers.start(),
]);

async function until(condition) {
  for (const giveUpAt = Date.now() + 60_000; !(await condition()); await sleep(20))
    assert.ok(Date.now() < giveUpAt, `Still false after a minute: ${String(condition)}`);
}

try {
  const body = JSON.stringify({ text: "Where are my orders?" });
  const { url } = await (await fetch(`${site}/chats`, { method: "POST", body })).json();
  const id = url.split("/").at(-1);
  const page = await browser.newPage();
  page.setDefaultTimeout(60_000);
  await page.goto(site + url);

  // In mid-sentence, the workers die and the page loses its connection.
  await page.getByText(UNFINISHED).waitFor();
  killWorkers();
  web.closeAllConnections();

  // The chat waits for its approval in the store, and nothing is paid before it comes.
  const approve = page.getByRole("button", { name: "Approve" });
  await approve.waitFor();
  await until(async () => (await client.get(id)).blockedBy === "message");
  assert.equal(api.seen.refundCalls, 0);
  await approve.dblclick();

  // The workers die again after the shop has paid, and before it has answered.
  await until(() => api.seen.refundCalls > 0);
  killWorkers();

  await page.getByText("Anything else?").waitFor();
  await page.getByLabel("Your message").fill("No, thank you.");
  await page.getByRole("button", { name: "Send" }).click();

  const expected = SCRIPT.map(({ text }) => text).toSpliced(2, 0, "Refund order B? ApproveDecline");
  async function checkPage() {
    await page.getByRole("status").getByText("done").waitFor();
    assert.deepEqual(await page.locator("main p").allTextContents(), expected);
  }
  await checkPage();
  assert.ok(resumes > 0, "The page resumed its stream.");
  // A reader who comes later sees the same chat.
  await page.reload();
  await checkPage();

  const history = await client.result(id);
  const toolResults = history.filter(({ role }) => role === "tool").map(({ result }) => result.order);
  assert.deepEqual(toolResults, ["A", "A", "B", "B", "C", "C", "B"]);
  assert.equal(api.seen.modelCalls, SCRIPT.length + 1, "Only the interrupted reply was asked for again.");
  assert.ok(api.seen.mostAtOnce <= 2, "The tools kept to their shared limit.");
  assert.deepEqual([api.seen.refundCalls, [...api.seen.refunds.values()]], [2, ["B"]]);
  console.log(
    "Through two rounds of kills and a lost connection: the page showed each answer once, and one refund was paid.",
  );
} finally {
  await Promise.all([browser.close(), workers.stop({ together: true })]);
  web.close().closeAllConnections();
  api.stop();
  await client.stop();
  rmSync(folder, { recursive: true });
}
