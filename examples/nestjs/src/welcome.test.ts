import { expect, jest, test } from "@jest/globals";
import { testNode } from "watchbill/testing";
import { Mailer } from "./mailer.js";
import { WelcomeHandler, welcome } from "./welcome.js";

test("a welcome is sent again if the mail service fails", async () => {
  const mailer = new Mailer();
  const send = jest.spyOn(mailer, "send").mockRejectedValueOnce(new Error("down")).mockResolvedValue();
  const node = await testNode({ tasks: [new WelcomeHandler(mailer).task] });
  const { id } = await node.enqueue(welcome, "ada@example.com");
  await node.result(id);
  expect(send).toHaveBeenCalledTimes(2);
});
