import { connect, task } from "watchbill";

const { schedules } = connect();
const digest = task("digest", (customer: { id: number }) => customer.id);
const sweep = task("sweep", () => {});

await schedules.set("a", digest, { cron: "0 7 * * *", input: { id: 1 }, timeZone: "Europe/Oslo", missed: "all" });
await schedules.set("b", sweep, { cron: "0 7 * * *" });
await schedules.set("c", "by name", { cron: "0 7 * * *", input: "anything" });
// @ts-expect-error The task needs input.
await schedules.set("a", digest, { cron: "0 7 * * *" });
// @ts-expect-error The input has another type.
await schedules.set("a", digest, { cron: "0 7 * * *", input: { id: "1" } });
// @ts-expect-error A schedule needs a pattern.
await schedules.set("b", sweep, {});

let cursor: string | undefined;
do ({ cursor } = await schedules.list({ name: digest, cursor }));
while (cursor !== undefined);
