import type { ComponentChildren as Children } from "preact";
import { useState } from "preact/hooks";
import type { Failure } from "../api.js";
import { showToast } from "./toasts.js";

interface ButtonProps {
  readonly class?: string | undefined;
  readonly isBusy?: boolean;
  /** Without it, the button submits its form. */
  readonly onPress?: () => void;
  readonly children: Children;
}

/**
 * A button that changes something. By the second click of a double click, or the repeat of a held key, another row may
 * have slid into its place, or Pause may have become Resume. So only the first counts.
 */
export function Button({ class: style, isBusy = false, onPress, children }: ButtonProps) {
  return (
    <button
      type={onPress ? "button" : "submit"}
      class={style}
      aria-disabled={isBusy}
      onClick={(event) => (event.detail > 1 || isBusy ? event.preventDefault() : onPress?.())}
      onKeyDown={(event) => event.repeat && event.key === "Enter" && event.preventDefault()}
    >
      {children}
    </button>
  );
}

/** Acts at once, without asking. `act` gives the sentence that says what was done. */
export function ActionButton({
  act,
  ...button
}: Pick<ButtonProps, "class" | "children"> & { act: () => Promise<string> }) {
  const [isBusy, setBusy] = useState(false);
  function run(): void {
    setBusy(true);
    void act()
      .then(
        (message) => showToast({ tone: "good", message }),
        ({ message, remedy }: Failure) => showToast({ tone: "bad", message, remedy }),
      )
      .finally(() => setBusy(false));
  }
  return <Button {...button} isBusy={isBusy} onPress={run} />;
}
