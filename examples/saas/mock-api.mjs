import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

/** A mail service, a CRM, a search index and a meter on loopback. All honour idempotency keys. The CRM refuses every fourth call. */
export async function startMockApi() {
  const received = { "/mail": new Map(), "/crm": new Map(), "/index": new Map(), "/meter": new Map() };
  const calls = { crm: 0, refused: 0, meter: 0 };
  const server = createServer((request, response) => {
    const answer = (body) => {
      if (request.url === "/crm" && ++calls.crm % 4 === 0) {
        calls.refused++;
        return response.writeHead(429, { "retry-after": "0.2" }).end();
      }
      if (request.url === "/meter") {
        calls.meter++;
        for (const event of body) received["/meter"].set(event.id, event);
      } else received[request.url].set(request.headers["idempotency-key"], body);
      return response.end();
    };
    json(request).then(answer, () => response.destroy());
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  return {
    url: `http://127.0.0.1:${server.address().port}`,
    calls,
    received: (path) => [...received[path].values()],
    stop: () => server.close().closeAllConnections(),
  };
}
