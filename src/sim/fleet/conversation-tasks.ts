import { message } from "../../definitions/message.js";
import type { Checker } from "./checker/checker.js";
import { catchStepError, taskDefiner } from "./handler-tools.js";
import { LAST_ROUND, REDO_STEPS } from "./workload-settings.js";
import type { World } from "./world.js";

export const LETTER = message<number>("letter");

/** The tasks that receive messages, emit chunks, or run in several rounds. */
export function defineConversationTasks(world: World, checker: Checker) {
  const { rng } = world;
  const define = taskDefiner(world, checker);

  // Its first and last waits have no timeout, so a wake-up that is lost leaves it waiting for ever.
  const inbox = define("inbox", {}, async (_, tools) => {
    const { run } = tools;
    const receive = (name: string) => tools.saw(name, run.receive(name, LETTER));
    const letters: (number | undefined)[] = await Promise.all([receive("left"), receive("right")]);
    await tools.process.work(rng.shortMs());
    for (const name of ["early", "late"]) {
      const racers = { idle: run.sleep(`idle ${name}`, 300), letter: run.receive(`letter ${name}`, LETTER) };
      const first = await tools.saw(name, run.race(name, racers));
      if (first.winner === "letter") letters.push(first.value);
    }
    letters.push(await tools.saw("brief", run.receive("brief", LETTER, { timeout: 200 })), await receive("last"));
    checker.messages.sawAll(run, letters);
  });

  const speak = define("speak", {}, async (_, tools) => {
    const say = (name: string) =>
      tools.call(name, 2 * rng.shortMs(), { emits: true, fails: () => rng.chance(0.3) }).catch(catchStepError);
    await Promise.all([say("draft"), say("title")]);
    await say("summary");
  });

  const loop = define("loop", {}, async (job, tools) => {
    const { round = 0 } = job;
    checker.rounds.began(tools.run, round);
    if (round % 2 === 1) await tools.saw("turn", tools.run.receive("turn", LETTER));
    await tools.call("answer", rng.shortMs(), { emits: true });
    await tools.process.work(rng.shortMs());
    if (round < LAST_ROUND) tools.nextJob = { ...job, round: round + 1 };
  });

  const redo = define("redo", {}, async (_, tools) => {
    for (const name of REDO_STEPS) await tools.call(name, rng.shortMs() / 2, { emits: name === "second" });
  });

  return { inbox, speak, loop, redo };
}
