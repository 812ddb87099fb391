// A node's request for a singleton may reach the store after the node has given up on it, and asked again.
import { expect, test } from "vitest";
import { singleton } from "watchbill";
import { aborted, startNode } from "../support/nodes.js";
import { openStore } from "../support/open-store.js";
import { newStore } from "../support/stores.js";

test("a singleton runs on a node that was given it without hearing so", async () => {
  const place = await newStore("sqlite");
  const { store, join } = openStore(place.location);
  const fences = [];
  const [post, witness] = ["post", "witness"].map((name) =>
    singleton(name, ({ fence, signal }) => (fences.push(`${name} ${fence}`), aborted(signal))),
  );
  await join("rival");
  await place.query("update watchbill.nodes set beat_at = 0");
  await store.acquireSingleton("post", "rival");
  const node = await startNode(place, { singletons: [post, witness], gossip: false });
  // By now the node has been refused the post.
  await expect.poll(() => fences).toEqual(["witness 1"]);
  await place.query(`update watchbill.singletons set owner = '${node.id}', fence = 2 where name = 'post'`);
  await expect.poll(() => fences).toContain("post 3");
});

test("a singleton whose term was ended by its own node's old request is started again", async () => {
  const place = await newStore("sqlite");
  const writes = [];
  const dogged = singleton("dogged", async ({ fence, signal, transaction }) => {
    while (!signal.aborted) {
      await transaction(() => {}).then(
        () => writes.push(fence),
        () => {},
      );
      await new Promise((resolve) => setTimeout(resolve, 10));
    }
  });
  const node = await startNode(place, { singletons: [dogged], gossip: false });
  await expect.poll(() => writes).toContain(1);
  await openStore(place.location).store.acquireSingleton("dogged", node.id);
  await expect.poll(() => writes).toContain(3);
});
