import { invalidOption } from "../../base/options.js";
import { decodeStored, encodeValue } from "../../base/values.js";
import type { Journal } from "../journal.js";
import { StepPromise } from "../step-promise.js";

const EXPECTED =
  "an object of what `run.sleep`, `sleepUntil`, `waitFor`, `receive` or `join` returned, with no `await` or `then`";

/** `run.race`. The losers need no record: a wait that nothing awaits never ends, and takes nothing. */
export function race(journal: Journal, name: string, given: Readonly<Record<string, unknown>>): StepPromise {
  const entries = Object.entries(given ?? {});
  const invalid = entries.find(([, wait]) => !(wait instanceof StepPromise && wait.isWait));
  if (invalid || entries.length === 0)
    return journal.perform(name, "race", () => {
      throw invalidOption(invalid ? `waits.${invalid[0]}` : "waits", invalid ? invalid[1] : given, EXPECTED);
    });
  const racers = new Map(entries as [string, StepPromise][]);
  const recorded = decodeStored(journal.recorded(name)?.value ?? null) as string | undefined;
  let winner: string | undefined;

  async function run(): Promise<{ winner: string; value: unknown }> {
    const first = recorded !== undefined && racers.has(recorded) ? recorded : await firstToSettle(racers);
    winner = first;
    const value = await racers.get(first);
    await journal.perform(
      name,
      "race",
      () => (step) => step.record({ status: "done", value: encodeValue(first, "winner") }),
    );
    return { winner: first, value };
  }

  const result = new StepPromise(journal.combinators, () => journal.review()).follow(run());
  for (const racer of racers.values())
    racer.subscribe({ kind: "run.race", result, hasWinner: () => winner !== undefined });
  return result;
}

function firstToSettle(racers: ReadonlyMap<string, StepPromise>): Promise<string> {
  return Promise.race(
    Array.from(racers, ([label, racer]) => {
      const toLabel = (): string => label;
      return racer.observe(toLabel, toLabel);
    }),
  );
}
