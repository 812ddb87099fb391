// A TCP proxy that holds back each direction, because not every kernel can delay packets itself.
import { once } from "node:events";
import { connect, createServer } from "node:net";

/** Gives the URL by which the server at `location` is `roundTripMs` further away. Timers make that a least value. */
export async function start(location, roundTripMs) {
  const url = new URL(location);
  const { hostname, port } = url;
  const forward = (from, to) => {
    from.setNoDelay().on("error", () => {});
    from.on("data", (bytes) => setTimeout(() => to.write(bytes), roundTripMs / 2));
    from.on("close", () => setTimeout(() => to.end(), roundTripMs / 2));
  };
  const proxy = createServer((client) => {
    const server = connect(Number(port), hostname);
    forward(client, server);
    forward(server, client);
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  url.port = proxy.address().port;
  return url.href;
}
