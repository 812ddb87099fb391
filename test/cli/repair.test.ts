import { expect, test } from "vitest";
import { task } from "watchbill";
import { nodeOnNewStore, untilState } from "../support/nodes.js";
import { cliFor } from "./cli.js";

test("the command line finds, repairs and deletes tasks", async () => {
  const echo = task("echo", (input: string, run) => run.step("say\x1b[2J", () => input));
  const { node, store } = await nodeOnNewStore("sqlite", { tasks: [echo] });
  const { run, json } = cliFor(store);
  await node.enqueue(echo, "one", { id: "e", tags: ["a"], delay: "1h" });
  const [debounced, moved, twice, unsaid] = await Promise.all([
    json("enqueue", "later", "1", "--tag", "a", "--tag", "b", "--key", "k", "--debounce", "1h"),
    json("reschedule", "e", "--delay", "0"),
    run("delete", "--tag", "a", "--tag", "b"),
    run("delete"),
  ]);
  expect([moved.changed, twice.code, unsaid.code]).toEqual([1, 2, 2]);
  expect(await node.get(debounced.id)).toMatchObject({ state: "scheduled", key: "k", tags: ["a", "b"] });

  await untilState(node, "e", "done");
  await json("retry", "e", "--input", '"two"', "--from", "say\x1b[2J");
  expect(await node.result("e")).toBe("two");
  const [steps, listed, shown] = await Promise.all([
    run("steps", "e"),
    json("list", "--tag", "b", "--since", "1h"),
    run("show", "e"),
  ]);
  expect(steps.stdout).toMatch(/say\\u001b\[2J +step +done .* 'two'/);
  expect(listed.tasks).toMatchObject([{ id: debounced.id }]);
  expect(shown.stdout).toMatch(/tags +"a"/);
  expect(await json("delete", "--tag", "a")).toEqual({ changed: 2, unchanged: [] });
});
