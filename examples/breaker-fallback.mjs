// An API behind a circuit breaker, with a fallback chain: through an outage, every caller still gets a price.
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { setTimeout as delay } from "node:timers/promises";
import { circuitBreaker, compose, fallback, retry, timeout } from "watchbill/resilience";

const api = { up: true, requests: 0 };
const server = createServer((_request, response) => {
  api.requests++;
  response.writeHead(api.up ? 200 : 503).end(api.up ? JSON.stringify({ cents: 450 }) : "");
}).listen(0, "127.0.0.1");
await once(server, "listening");

// The breaker remembers failures, so all calls share one.
const breaker = circuitBreaker({ consecutiveFailures: 3, coolDown: "1s" });
breaker.on("change", ({ previous, state }) => console.log(`breaker: ${previous} -> ${state}`));
const guarded = compose(
  retry({ retries: 2, backoff: { initial: 20 }, when: (error) => error.code !== "BREAKER_OPEN" }),
  breaker,
  timeout("2s"),
);

const cache = new Map();

async function fetchPrice(item, signal) {
  const response = await fetch(`http://127.0.0.1:${server.address().port}/${item}`, { signal });
  if (!response.ok) throw new Error(`The API answered ${response.status}.`);
  const { cents } = await response.json();
  cache.set(item, cents);
  return cents;
}

async function price(item) {
  const chain = fallback([
    { name: "cache", run: () => cache.get(item) ?? Promise.reject(new Error(`${item} is not cached.`)) },
    { name: "list price", run: () => 500 },
  ]);
  const { value, rung } = await compose(chain, guarded).execute(({ signal }) => fetchPrice(item, signal));
  console.log(`${item}: ${value} cents, from ${rung}`);
  return rung;
}

assert.equal(await price("tea"), "primary");

console.log("-- the API goes down");
api.up = false;
assert.equal(await price("tea"), "cache");
assert.equal(await price("coffee"), "list price");
assert.equal(api.requests, 4, "one success and three failures: the open breaker spared the API the rest");

console.log("-- the API comes back");
api.up = true;
while (breaker.state === "open") await delay(50);
assert.equal(await price("coffee"), "primary");
assert.equal(breaker.state, "closed");

server.close();
server.closeAllConnections();
