import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

/** A mail service and a CRM on loopback. Both honour idempotency keys, and the CRM turns every fourth call away. */
export async function startMockApi() {
  const received = { "/mail": new Map(), "/crm": new Map() };
  const calls = { crm: 0, refused: 0 };
  const server = createServer((request, response) => {
    const answer = (body) => {
      if (request.url === "/crm" && ++calls.crm % 4 === 0) {
        calls.refused++;
        return response.writeHead(429, { "retry-after": "0.2" }).end();
      }
      received[request.url].set(request.headers["idempotency-key"], body);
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
