import { expect, test } from "vitest";
import { task } from "watchbill";
import { recordingLogger, startNode } from "../support/nodes.js";
import { newStore } from "../support/stores.js";

test("a node warns if a running node of its process has other handlers for its tasks", async () => {
  const store = await newStore("sqlite");
  const load = () => task("greet", () => "hello");
  const startWith = async (greet, on = store) => {
    const logger = recordingLogger();
    const node = await startNode(on, { tasks: [greet], logger, gossip: false });
    return { node, warnings: logger.lines.filter(({ message }) => String(message).includes("hot reload")) };
  };
  const greet = load();
  const quiet = [await startWith(greet), await startWith(greet), await startWith(load(), await newStore("sqlite"))];
  expect(quiet.flatMap(({ warnings }) => warnings)).toEqual([]);

  const reloaded = await startWith(load());
  expect(reloaded.warnings).toMatchObject([{ tasks: ["greet"] }]);

  await Promise.all([...quiet, reloaded].map(({ node }) => node.stop()));
  expect((await startWith(load())).warnings).toEqual([]);
});
