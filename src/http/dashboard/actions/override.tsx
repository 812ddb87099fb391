import type { LimitUse } from "../../api/types.js";
import { change } from "../api.js";
import { Button } from "./button.js";
import { Confirm, openDialog } from "./dialog.js";

const UNITS = [
  ["d", 86_400_000],
  ["h", 3_600_000],
  ["m", 60_000],
  ["s", 1000],
] as const;

/** Exact, and in the spelling that the server reads. */
export function windowText(ms: number): string {
  const [unit, unitMs] = UNITS.find(([, each]) => ms % each === 0) ?? ["ms", 1];
  return `${ms / unitMs}${unit}`;
}

const subjectOf = (name: string | undefined, key: string | undefined): string =>
  key === undefined ? `${name}` : `the key ${key} of ${name}`;

/** Without a `limit`, it asks for a task's name and key. */
function overrideDialog(limit: LimitUse | undefined, names: readonly string[]) {
  const { concurrency, throttle } = limit?.override ?? {};
  function act(field: (name: string) => string | undefined): Promise<string> {
    const { scope = "task", name = field("name"), key = field("key") } = limit ?? {};
    const allowance = { concurrency: field("concurrency"), max: field("max"), per: field("per") };
    return change("set-limit", { scope, name, key, ...allowance }).then(
      () => `Overrode the limits of ${subjectOf(name, key)}.`,
    );
  }
  return (
    <Confirm title={limit ? `Override ${subjectOf(limit.name, limit.key)}` : "Add an override"} label="Save" act={act}>
      <p>It takes effect within a second, and outlasts deploys. A box that is left empty keeps the code's value.</p>
      {!limit && (
        <div class="fields">
          <label>
            Task name
            <input name="name" list="task-names" required autocomplete="off" />
            <datalist id="task-names">
              {names.map((name) => (
                <option value={name} />
              ))}
            </datalist>
          </label>
          <label>
            Only this key
            <input name="key" autocomplete="off" />
          </label>
        </div>
      )}
      <div class="fields">
        <label>
          At once
          <input name="concurrency" type="number" min={1} defaultValue={concurrency?.toString()} />
        </label>
        <label>
          Starts
          <input name="max" type="number" min={1} defaultValue={throttle?.max.toString()} />
        </label>
        <label>
          Per
          <input name="per" placeholder="1m" defaultValue={throttle && windowText(throttle.perMs)} />
        </label>
      </div>
    </Confirm>
  );
}

export const AddOverride = ({ names }: { names: readonly string[] }) => (
  <Button onPress={() => openDialog(overrideDialog(undefined, names))}>Add an override</Button>
);

export function OverrideActions({ limit }: { limit: LimitUse }) {
  const { scope, name, key, override } = limit;
  const subject = subjectOf(name, key);
  const clear = () => change("clear-limit", { scope, name, key }).then(() => `Cleared the override of ${subject}.`);
  const question = (
    <Confirm title={`Clear the override of ${subject}?`} label="Clear the override" act={clear}>
      <p>The limits in the code hold again.</p>
    </Confirm>
  );
  return (
    <div class="row tight">
      {override && (
        <Button class="small" onPress={() => openDialog(question)}>
          Clear
        </Button>
      )}
      <Button class="small" onPress={() => openDialog(overrideDialog(limit, []))}>
        Override
      </Button>
    </div>
  );
}
