import { once } from "node:events";
import { createServer, type Server } from "node:http";
import type { AddressInfo } from "node:net";
import { getRequestListener } from "@hono/node-server";
import { type Browser, chromium } from "playwright-core";
import { afterAll, beforeAll, expect, onTestFinished } from "vitest";
import { dashboard } from "watchbill/dashboard";
import { findProgram } from "./helpers.js";

export const executablePath = findProgram(["chromium", "chromium-browser", "google-chrome"], "chromium");
export const http = { port: 0, token: false } as const;

/** Gives the server's URL. It closes when the test ends. */
export async function listen(server: Server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

/** A dashboard with no node behind it. */
export function serveAlone(client) {
  const handler = dashboard(client, { authorize: () => true });
  const listener = getRequestListener(handler, { overrideGlobalObjects: false });
  return listen(createServer((request, response) => void listener(request, response)));
}

/** Starts a browser for the present suite, and gives the function that opens a page in it. */
export function useBrowser() {
  let browser: Browser;
  beforeAll(async () => {
    browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
  });
  afterAll(() => browser.close());

  /** The test fails if the page throws, breaks its own policy, or asks anything of another server. */
  return async function open(url: string, width = 1280) {
    const page = await browser.newPage({ viewport: { width, height: 800 } });
    const faults: unknown[] = [];
    page.setDefaultTimeout(60_000);
    page.on("pageerror", (error) => faults.push(error));
    page.on("console", (message) => /Content Security Policy/.test(message.text()) && faults.push(message.text()));
    page.on(
      "request",
      (request) => new URL(request.url()).origin !== new URL(url).origin && faults.push(request.url()),
    );
    onTestFinished(async () => {
      await page.close();
      expect(faults).toEqual([]);
    });
    await page.goto(url);
    const region = (name: string) => page.getByRole("region", { name, exact: true });
    return {
      page,
      region,
      dialog: page.getByRole("dialog"),
      row: (text: string | RegExp) => page.getByRole("row").filter({ hasText: text }),
      follow: (name: string) => page.getByRole("link", { name }).first().click(),
      press: (name: string) => page.getByRole("button", { name, exact: true }).last().click(),
      see: (text: string | RegExp) => page.getByText(text).first().waitFor(),
    };
  };
}
