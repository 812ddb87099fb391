// A scripted model and a shop, on loopback. Each leaves one call unfinished, for the driver to kill the worker in.
import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";

export const UNFINISHED = "One moment while I";
export const SCRIPT = [
  {
    text: "Let me look at your three orders.",
    calls: ["A", "B", "C"].flatMap((order) =>
      ["find-order", "track-parcel"].map((tool) => ({ id: `${tool}-${order}`, tool, input: { order } })),
    ),
  },
  {
    text: "Parcel B is lost, so I will ask for a refund.",
    calls: [{ id: "r1", tool: "refund", input: { order: "B" } }],
  },
  { text: "Your refund is on its way. Anything else?", calls: [] },
  { text: "Goodbye!", calls: [], isLast: true },
];

export async function startMockApi() {
  const seen = { modelCalls: 0, mostAtOnce: 0, refundCalls: 0, refunds: new Map() };
  let atOnce = 0;

  async function model(history, response) {
    const send = (part) => response.write(`${JSON.stringify(part)}\n`);
    const isFirst = ++seen.modelCalls === 1;
    const turn = history.filter(({ role }) => role === "assistant").length;
    const { text, calls, isLast } = isFirst ? { text: UNFINISHED } : SCRIPT[turn];
    for (const token of text.split(/(?= )/)) {
      send({ token });
      await sleep(20);
    }
    if (isFirst) return;
    for (const call of calls) send({ call });
    if (isLast) send({ isLast });
    response.end();
  }

  async function shop(request, { order }, response) {
    if (request.url === "/shop/refund") {
      seen.refunds.set(request.headers["idempotency-key"], order);
      if (++seen.refundCalls === 1) return;
    }
    seen.mostAtOnce = Math.max(seen.mostAtOnce, ++atOnce);
    await sleep(100);
    atOnce--;
    response.end(JSON.stringify({ order }));
  }

  const server = createServer((request, response) => {
    json(request)
      .then((body) => (request.url === "/model" ? model(body, response) : shop(request, body, response)))
      .catch(() => response.destroy());
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  return { url: `http://127.0.0.1:${server.address().port}`, seen, stop: () => server.close().closeAllConnections() };
}
