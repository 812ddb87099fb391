// The web side. It runs no tasks and keeps no state. A real one checks first who may see a chat, and who may approve.
import { readFileSync } from "node:fs";
import { Hono } from "hono";
import { eventStream } from "watchbill";
import { approval, chat, question } from "./tasks.mjs";

const page = readFileSync(new URL("./page.html", import.meta.url), "utf8");

export function createApp(client) {
  return new Hono()
    .get("/chats/:id", (c) => c.html(page))
    .get("/chats/:id/events", (c) => eventStream(client, c.req.param("id"), c.req.raw))
    .post("/chats", async (c) => {
      const { text } = await c.req.json();
      const { id } = await client.enqueue(chat, [{ role: "user", text }]);
      return c.json({ url: `/chats/${id}` });
    })
    .post("/chats/:id/questions", async (c) => {
      const { text, id } = await c.req.json();
      return c.json(await client.send(c.req.param("id"), question, text, { id }));
    })
    .post("/chats/:id/approvals", async (c) => {
      const { call, ok } = await c.req.json();
      // With the id, only the first click counts.
      return c.json(await client.send(c.req.param("id"), approval(call), ok, { id: `approval:${call}` }));
    });
}
