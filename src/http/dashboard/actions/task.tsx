import type { Changed, WholeValue } from "../../api/types.js";
import { change } from "../api.js";
import { useLive } from "../live.js";
import { Loaded } from "../parts/basics.js";
import { RARELY } from "../parts/value.js";
import { go } from "../route.js";
import { ActionButton, Button } from "./button.js";
import { Confirm, openDialog } from "./dialog.js";

export const CONSEQUENCES = {
  retry: "A retry goes on from the step at which the task stopped.",
  cancel: "A running handler is told to stop, and children are cancelled too.",
  delete: "This removes input, steps, history and children for good, and cancels whatever is still running.",
} as const;

const outcome =
  (sentence: string) =>
  ({ changed }: Changed): string =>
    changed > 0 ? sentence : "Nothing was changed: the task has moved on.";

export const RetryButton = ({ id, class: style }: { id: string; class: string }) => (
  <ActionButton class={style} act={() => change("retry", { id }).then(outcome(`Retried ${id}.`))}>
    Retry
  </ActionButton>
);

export const RunNowButton = ({ id }: { id: string }) => (
  <ActionButton class="primary" act={() => change("run-now", { id }).then(outcome(`${id} is due now.`))}>
    Run now
  </ActionButton>
);

export function CancelButton({ id }: { id: string }) {
  const act = () => change("cancel", { id }).then(outcome(`Cancelled ${id}.`));
  const question = (
    <Confirm title={`Cancel ${id}?`} label="Cancel the task" isDestructive act={act}>
      <p>{CONSEQUENCES.cancel}</p>
    </Confirm>
  );
  return <Button onPress={() => openDialog(question)}>Cancel</Button>;
}

export function DeleteButton({ id, name }: { id: string; name: string }) {
  async function act(): Promise<string> {
    const changed = await change("delete", { id });
    go("tasks", { name }, { replaces: true });
    return outcome(`Deleted ${id}.`)(changed);
  }
  const question = (
    <Confirm title={`Delete ${id}?`} label="Delete the task" isDestructive act={act}>
      <p>{CONSEQUENCES.delete}</p>
    </Confirm>
  );
  return <Button onPress={() => openDialog(question)}>Delete</Button>;
}

interface RepairProps {
  readonly id: string;
  /** The step to run again, with all later ones. */
  readonly from?: string;
}

function RepairDialog({ id, from }: RepairProps) {
  const stored = useLive<WholeValue>("editable-input", { id }, RARELY);
  function act(field: (name: string) => string | undefined): Promise<string> {
    // An input that was not touched is not sent, so that its key and tags stay as they are. An emptied box is bad JSON.
    const input = stored.data && (field("input") ?? " ").replaceAll("\r\n", "\n");
    return change("retry", { id, from }, input === stored.data?.text ? undefined : input).then(
      outcome(`Retried ${id}.`),
    );
  }
  return (
    <Confirm
      title={from ? `Retry ${id} from the step ${from}?` : `Retry ${id} with another input?`}
      label="Retry"
      isWide
      act={act}
    >
      <p>
        {from
          ? "That step and all later ones run again, under new idempotency keys, so their effects happen again."
          : "Steps that are recorded keep their results, and do not see the new input."}
      </p>
      <Loaded live={stored}>
        {({ text }) => (
          <label>
            Input, as JSON
            <textarea name="input" rows={10} spellcheck={false} defaultValue={text} />
          </label>
        )}
      </Loaded>
    </Confirm>
  );
}

export const RepairButton = (props: RepairProps) => (
  <Button class={props.from && "link"} onPress={() => openDialog(<RepairDialog {...props} />)}>
    {props.from ? "Retry from here" : "Edit input and retry"}
  </Button>
);
