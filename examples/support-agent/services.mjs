// The agent's calls to the outside world. Put your own model's SDK and your own API here. AGENT_API is their address.
import { createInterface } from "node:readline";
import { Readable } from "node:stream";

async function post(path, body, options) {
  const response = await fetch(process.env.AGENT_API + path, {
    method: "POST",
    body: JSON.stringify(body),
    ...options,
  });
  if (!response.ok) throw new Error(`${path} answered ${response.status}`);
  return response;
}

/** Yields `{ token }` for text, `{ call }` for a tool call, and `{ isLast }` if the chat is over. */
export async function* askModel(history, signal) {
  const response = await post("/model", history, { signal });
  for await (const line of createInterface({ input: Readable.fromWeb(response.body) })) yield JSON.parse(line);
}

/** A worker may die after the shop has acted. The key is the same on the next try, so the shop acts only once. */
export async function callShop(tool, input, { idempotencyKey, signal }) {
  const response = await post(`/shop/${tool}`, input, { headers: { "idempotency-key": idempotencyKey }, signal });
  return response.json();
}
