import { connect, createServer, type Socket } from "node:net";
import { onTestFinished } from "vitest";

/** A TCP proxy on loopback in front of a PostgreSQL URL, which can fail in the ways that networks do. */
export async function startProxy(url: string, cleanUp = onTestFinished) {
  let target = new URL(url);
  const pairs = new Set<{ client: Socket; server: Socket; swallowing: boolean }>();
  let isCut = false;
  let loseReplyTo: RegExp | undefined;
  const listener = createServer((client) => {
    if (isCut) return void client.destroy();
    const server = connect(Number(target.port), target.hostname);
    const pair = { client, server, swallowing: false };
    let losesReply = false;
    pairs.add(pair);
    client.on("data", (data) => {
      if (loseReplyTo?.test(data.toString("latin1"))) [losesReply, loseReplyTo] = [true, undefined];
      if (!pair.swallowing) server.write(data);
    });
    server.on("data", (data) => {
      if (losesReply) client.destroy();
      else if (!pair.swallowing) client.write(data);
    });
    for (const socket of [client, server]) {
      socket.setNoDelay().on("error", () => {});
      socket.on("close", () => {
        pairs.delete(pair);
        client.destroy();
        server.destroy();
      });
    }
  });
  await new Promise<void>((resolve) => listener.listen(0, "127.0.0.1", resolve));
  const dropAll = () => {
    for (const { client } of pairs) client.destroy();
  };
  cleanUp(() => {
    listener.close();
    dropAll();
  });
  return {
    location: Object.assign(new URL(url), { host: `127.0.0.1:${(listener.address() as { port: number }).port}` }).href,
    /** Closes every connection, and each new one until `restore`. */
    cut() {
      isCut = true;
      dropAll();
    },
    restore() {
      isCut = false;
    },
    /** Discards the bytes of the connections that exist, without closing them. New ones work. */
    blackHole() {
      for (const pair of pairs) pair.swallowing = true;
    },
    /** The next request that matches is carried out, and its connection closes in place of the reply. */
    loseReplyTo(pattern: RegExp) {
      loseReplyTo = pattern;
    },
    get hasLostReply() {
      return loseReplyTo === undefined;
    },
    retarget(other: string) {
      target = new URL(other);
      dropAll();
    },
  };
}
