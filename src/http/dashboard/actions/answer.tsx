import type { Awaited } from "../../api/types.js";
import { change } from "../api.js";
import { Button } from "./button.js";
import { Confirm, openDialog } from "./dialog.js";

function messageDialog(id: string, message: string) {
  // With one id for every try, sending again after a lost reply delivers the message once.
  const messageId = `dashboard:${crypto.getRandomValues(new Uint32Array(3)).join("-")}`;
  const act = (field: (name: string) => string | undefined) =>
    change("send", { id, message, messageId }, field("value")).then(() => `Sent ${message} to ${id}.`);
  return (
    <Confirm title={`Send ${message} to ${id}`} label="Send" act={act}>
      <p>If the value does not fit the message's schema, the task sets it aside, and its timeline says why.</p>
      <label>
        Value, as JSON
        <textarea name="value" rows={5} spellcheck={false} required />
      </label>
    </Confirm>
  );
}

export function tupleDialog(space: string, pattern: string | undefined) {
  const act = (field: (name: string) => string | undefined) =>
    change("write-tuple", { space }, field("tuple")).then(() => `Wrote the tuple to ${space}.`);
  return (
    <Confirm title={`Write a tuple to ${space}`} label="Write" act={act}>
      <p>Any task or client that waits for a matching tuple may get it. Replace each * with a value.</p>
      <label>
        Tuple, as a JSON array
        <textarea name="tuple" rows={3} spellcheck={false} required defaultValue={pattern} />
      </label>
    </Confirm>
  );
}

/** Gives a task what it waits for. */
export function AnswerButton({ id, awaited }: { id: string; awaited: Awaited }) {
  const open = (): void =>
    openDialog("message" in awaited ? messageDialog(id, awaited.message) : tupleDialog(awaited.space, awaited.pattern));
  return (
    <Button class="small" onPress={open}>
      Answer
    </Button>
  );
}
