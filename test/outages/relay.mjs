import { once } from "node:events";
import { connect, createServer } from "node:net";

/**
 * A TCP relay on loopback in front of `url`, which can become a black hole. A connection that exists or begins during
 * a black hole stays open and never carries a byte again, as when a firewall has forgotten it.
 */
export async function startRelay(url) {
  const { hostname, port } = new URL(url);
  const pairs = new Set();
  let isBlackHole = false;
  const listener = createServer((client) => {
    const server = connect(Number(port), hostname);
    const pair = { client, server, isDead: isBlackHole };
    pairs.add(pair);
    for (const [from, to] of [
      [client, server],
      [server, client],
    ]) {
      from.setNoDelay().on("error", () => {});
      from.on("data", (data) => pair.isDead || to.write(data));
      from.on("close", () => pair.isDead || (pairs.delete(pair) && to.destroy()));
    }
  });
  await once(listener.listen(0, "127.0.0.1"), "listening");
  const address = `127.0.0.1:${listener.address().port}`;
  const closeConnections = () => {
    for (const { client, server } of pairs) for (const socket of [client, server]) socket.destroy();
    pairs.clear();
  };
  return {
    address,
    location: Object.assign(new URL(url), { host: address }).href,
    blackHole() {
      isBlackHole = true;
      for (const pair of pairs) pair.isDead = true;
    },
    /** Lets new connections through again. */
    heal() {
      isBlackHole = false;
    },
    closeConnections,
    stop() {
      listener.close();
      closeConnections();
    },
  };
}
