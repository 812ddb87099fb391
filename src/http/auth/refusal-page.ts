import type { Context } from "hono";
import { html } from "hono/html";

/** What a browser shows in place of the dashboard. It has no script, and loads nothing. */
export function refusalPage(c: Context, message: string, remedy: string): Response | Promise<Response> {
  const page = html`<!doctype html>
<html lang="en">
  <meta charset="utf-8" />
  <meta name="viewport" content="width=device-width, initial-scale=1" />
  <meta name="color-scheme" content="light dark" />
  <title>Watchbill</title>
  <body style="max-width: 30em; margin: 20vh auto; padding: 0 1em; font: 16px/1.5 system-ui, sans-serif">
    <h1 style="font-size: 22px">${message}</h1>
    <p>${remedy}</p>
  </body>
</html>`;
  return c.html(page, 403, { "content-security-policy": "default-src 'none'; style-src 'unsafe-inline'" });
}
