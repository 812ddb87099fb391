import { connect, task } from "watchbill";

const client = connect();
const count = task<{ text: string }, number>("count");

const { tasks } = await client.list({ name: count, tag: "a" });
export const text: string | undefined = tasks[0]?.input.text;
export const words: number | undefined = tasks[0]?.result;
// @ts-expect-error A list by a plain name knows nothing of the input.
export const unknown: string | undefined = (await client.list({ name: "count" })).tasks[0]?.input;

await client.retry(count, "id", { input: { text: "a" }, from: "step" });
// @ts-expect-error The input must fit the task.
await client.retry(count, "id", { input: 7 });
// @ts-expect-error Tags are strings.
task("tagged", { tags: (input: { id: number }) => [input.id] }, () => {});
