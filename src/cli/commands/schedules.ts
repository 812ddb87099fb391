import { Command } from "commander";

export function schedulesCommand(): Command {
  return new Command("schedules").description("list and change schedules");
}
