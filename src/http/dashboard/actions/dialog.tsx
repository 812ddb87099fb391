import type { ComponentChildren as Children, VNode } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Failure } from "../api.js";
import { Notice } from "../parts/basics.js";
import { Button } from "./button.js";
import { showToast } from "./toasts.js";

// A dialog is made once, when it opens, and lives apart from the page. No refresh can change what it asks about.

let setOpen: (dialog: VNode | undefined) => void = () => {};

export const openDialog = (dialog: VNode): void => setOpen(dialog);
export const closeDialog = (): void => setOpen(undefined);

export function Dialogs() {
  const [open, set] = useState<VNode | undefined>(undefined);
  setOpen = set;
  return <>{open}</>;
}

interface DialogProps {
  readonly title: string;
  readonly isWide?: boolean;
  /** Going to another page closes the dialog, unless it is at work. */
  readonly isBusy?: boolean;
  readonly closeLabel?: string;
  readonly confirm?: Children;
  readonly onSubmit?: (form: FormData) => void;
  readonly children: Children;
}

export function Dialog({ title, isWide, isBusy, closeLabel = "Close", confirm, onSubmit, children }: DialogProps) {
  const element = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => {
    const opener = document.activeElement as HTMLElement | null;
    const dialog = element.current;
    dialog?.showModal();
    return () => queueMicrotask(() => opener?.focus({ preventScroll: true }));
  }, []);
  useEffect(() => {
    if (!isBusy) addEventListener("hashchange", closeDialog);
    return () => removeEventListener("hashchange", closeDialog);
  }, [isBusy]);
  function submit(event: SubmitEvent): void {
    event.preventDefault();
    if (!isBusy) onSubmit?.(new FormData(event.currentTarget as HTMLFormElement));
  }
  return (
    <dialog ref={element} class={isWide ? "wide" : undefined} aria-label={title} onClose={closeDialog}>
      <form class="stack" onSubmit={submit}>
        <h2>{title}</h2>
        {children}
        <div class="row">
          <Button onPress={closeDialog}>{closeLabel}</Button>
          {confirm}
        </div>
      </form>
    </dialog>
  );
}

interface ConfirmProps extends Pick<DialogProps, "title" | "isWide" | "children"> {
  readonly label: string;
  readonly isDestructive?: boolean;
  /** Gives the sentence that says what was done. After a failure the dialog stays open, with what was typed. */
  readonly act: (field: (name: string) => string | undefined) => Promise<string>;
}

/** Asks before an action, and takes its arguments from the fields among its children. */
export function Confirm({ label, isDestructive, act, children, ...dialog }: ConfirmProps) {
  const [state, setState] = useState<{ isBusy?: boolean; failure?: Failure }>({});
  const isOpen = useRef(true);
  useEffect(() => () => void (isOpen.current = false), []);
  async function run(form: FormData): Promise<void> {
    setState({ isBusy: true });
    try {
      showToast({ tone: "good", message: await act((name) => (form.get(name) as string | null) || undefined) });
      if (isOpen.current) closeDialog();
    } catch (error) {
      const failure = error as Failure;
      if (isOpen.current) setState({ failure });
      else showToast({ tone: "bad", message: failure.message, remedy: failure.remedy });
    }
  }
  const { isBusy, failure } = state;
  const confirm = (
    <Button class={isDestructive ? "danger" : "primary"} isBusy={isBusy}>
      {label}
    </Button>
  );
  return (
    <Dialog {...dialog} isBusy={isBusy} closeLabel="Back" confirm={confirm} onSubmit={(form) => void run(form)}>
      {children}
      {failure && <Notice tone="bad" message={failure.message} remedy={failure.remedy} />}
    </Dialog>
  );
}
