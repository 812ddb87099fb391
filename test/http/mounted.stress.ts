// The dashboard inside Express, and behind a reverse proxy.
import { createServer, request } from "node:http";
import { getRequestListener } from "@hono/node-server";
import express from "express";
import { describe, expect, test } from "vitest";
import { dashboard } from "watchbill/dashboard";
import { nodeOnNewStore } from "../support/nodes.js";
import { onBothStores } from "../support/stores.js";
import { executablePath, listen, useBrowser } from "./browser.js";
import { fill, migrated, TOKEN } from "./helpers.js";

/**
 * Strips `/ops` and rewrites Host, as nginx's `proxy_pass` does by default. It also drops the Sec-Fetch headers, which a
 * browser sends to loopback but not over plain HTTP to another machine.
 */
function reverseProxy(target: string) {
  return createServer((incoming, outgoing) => {
    const kept = Object.entries(incoming.headers).filter(([name]) => name !== "host" && !name.startsWith("sec-fetch-"));
    const options = { method: incoming.method, headers: Object.fromEntries(kept) };
    const upstream = request(target + incoming.url!.replace(/^\/ops/, ""), options, (response) =>
      response.pipe(outgoing.writeHead(response.statusCode!, response.headers)),
    );
    incoming.pipe(upstream.on("error", () => outgoing.writeHead(502).end("<h1>Bad Gateway</h1>")));
  });
}

describe.skipIf(!executablePath)("mounted", () => {
  const open = useBrowser();

  onBothStores((kind) => {
    test("in Express, behind body parsers, it refuses a stranger with a page and obeys an admin", async () => {
      const { store, client } = await migrated(kind);
      await fill(store, 3, {});
      const handler = dashboard(client, { authorize: ({ headers }) => headers.get("cookie") === "role=admin" });
      const app = express()
        .use(express.json(), express.text(), express.raw(), express.urlencoded())
        .use("/admin/tasks", getRequestListener(handler, { overrideGlobalObjects: false }));
      const url = `${await listen(createServer(app))}/admin/tasks`;

      const { page, press, see } = await open(`${url}#/tasks?state=waiting`);
      await page.getByRole("heading", { name: "You may not see this dashboard." }).waitFor();
      await page.context().addCookies([{ name: "role", value: "admin", url }]);
      await page.reload();
      await press("Cancel all");
      await press("Cancel 3 tasks");
      await see("Cancelled 3 tasks.");
      expect(await client.counts()).toMatchObject({ cancelled: 3 });
    });

    test("when the application's own session ends, the page says to sign in again, and asks for no token", async () => {
      const handler = dashboard((await migrated(kind)).client, { authorize: () => true });
      let guard: express.RequestHandler = (_request, _response, next) => next();
      const app = express()
        .get("/login", (_, response) => void response.send("<h1>Sign in</h1>"))
        .use((...args) => guard(...args))
        .use("/admin", getRequestListener(handler, { overrideGlobalObjects: false }));
      const { page, see } = await open(`${await listen(createServer(app))}/admin`);
      await see("No node is running");
      guard = (_, response) => response.redirect("/login");
      await see("Reload the page to sign in again.");
      guard = (_, response) => void response.sendStatus(401);
      await see(/status 401.*Reload the page to sign in again/);
      expect(await page.getByLabel("token").count()).toBe(0);
    });

    test("behind a proxy that rewrites Host, the page's changes get through and another site's do not", async () => {
      const { store, node } = await nodeOnNewStore(kind, { http: { port: 0, token: TOKEN } });
      await fill(store, 1, {});
      const url = `${await listen(reverseProxy(node.url!))}/ops/`;
      const { press, see } = await open(`${url}#token=${TOKEN}`);
      await press("Pause");
      await see("Paused job.");
      const headers = { authorization: `Bearer ${TOKEN}`, origin: "http://elsewhere.example" };
      expect((await fetch(`${url}api/resume?name=job`, { method: "POST", headers })).status).toBe(403);
      await node.stop();
      await see("The server answered with status 502.");
    });
  });
});
