import { setTimeout } from "node:timers/promises";
import { task } from "watchbill";
import { prismaIn } from "watchbill/orm";
import { makePrisma } from "./db";

export const welcome = task("welcome", async (email: string, run) => {
  // This write commits exactly once, even if the server is killed during the next step.
  await run.transaction("count", async (tx) => {
    const db = await prismaIn(makePrisma, tx);
    await db.user.update({ where: { email }, data: { welcomes: { increment: 1 } } });
  });
  await run.step("send", async () => {
    console.log(`Sending to ${email}`);
    await setTimeout(3000); // Stands in for a mail service.
  });
});
