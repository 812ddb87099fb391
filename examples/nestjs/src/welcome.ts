import { Injectable } from "@nestjs/common";
import { task } from "watchbill";
import { Mailer } from "./mailer.js";

export const welcome = task<string>("welcome");

@Injectable()
export class WelcomeHandler {
  constructor(private readonly mailer: Mailer) {}

  readonly task = welcome.handle((email, run) => run.step("send", () => this.mailer.send(email)));
}
