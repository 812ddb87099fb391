import { useEffect, useRef, useState } from "preact/hooks";
import { change, type Failure, type Params } from "./api.js";
import { plural } from "./format.js";
import { Notice, type Tone } from "./parts.js";

interface Toast {
  readonly tone: Tone;
  readonly message: string;
  readonly remedy?: string;
}

const TOAST_MS = 6000;
const PAST = { retry: "Retried", cancel: "Cancelled", pause: "Paused", resume: "Resumed" } as const;
const LABELS = { retry: "Retry", cancel: "Cancel", pause: "Pause", resume: "Resume" } as const;
let showToast: (toast: Toast) => void = () => {};

/** Tells how the last action went. */
export function Toasts() {
  const [toast, setToast] = useState<Toast | undefined>(undefined);
  showToast = setToast;
  useEffect(() => {
    const timer = setTimeout(() => setToast(undefined), TOAST_MS);
    return () => clearTimeout(timer);
  }, [toast]);
  return (
    <div class="toasts" aria-live="polite">
      {toast && <Notice {...toast} />}
    </div>
  );
}

interface ButtonProps {
  readonly label: string;
  readonly class?: string | undefined;
  /** A confirmation to show first, for an action that cannot be undone. */
  readonly question?: readonly [title: string, detail: string] | undefined;
  readonly act: () => Promise<string>;
}

function Button({ label, class: style, question, act }: ButtonProps) {
  const dialog = useRef<HTMLDialogElement>(null);
  const [isBusy, setBusy] = useState(false);
  function run(): void {
    dialog.current?.close();
    if (isBusy) return;
    setBusy(true);
    act()
      .then(
        (message) => showToast({ tone: "good", message }),
        ({ message, remedy }: Failure) => showToast({ tone: "bad", message, remedy }),
      )
      .finally(() => setBusy(false));
  }
  return (
    <>
      <button
        type="button"
        class={style}
        aria-disabled={isBusy}
        onClick={question ? () => dialog.current?.showModal() : run}
      >
        {label}
      </button>
      {question && (
        <dialog ref={dialog} aria-label={question[0]}>
          <h2>{question[0]}</h2>
          <p>{question[1]}</p>
          <div class="row">
            <button type="button" onClick={() => dialog.current?.close()}>
              Back
            </button>
            <button type="button" class="primary" onClick={run}>
              {label}
            </button>
          </div>
        </dialog>
      )}
    </>
  );
}

const CONSEQUENCES = {
  retry: "Each goes on from the step at which it stopped.",
  cancel: "A running handler is told to stop, and children are cancelled too.",
} as const;

export function TaskAction({ action, id, class: style }: { action: "retry" | "cancel"; id: string; class?: string }) {
  async function act(): Promise<string> {
    const { changed } = await change(action, { id });
    return changed > 0 ? `${PAST[action]} ${id}.` : "Nothing was changed: the task has moved on.";
  }
  const question = action === "cancel" ? (["Cancel this task?", CONSEQUENCES.cancel] as const) : undefined;
  return <Button label={LABELS[action]} class={style} question={question} act={act} />;
}

/** Retries or cancels all matching tasks, a batch at a time, so that no request holds the store for long. */
export function BulkAction({ action, filter }: { action: "retry" | "cancel"; filter: Params }) {
  const { state, name, key } = filter;
  async function act(): Promise<string> {
    let [total, cursor]: [number, string | undefined] = [0, undefined];
    do {
      const batch = await change(`${action}-many`, { state, name, key, cursor });
      [total, cursor] = [total + batch.changed, batch.cursor];
      showToast({
        tone: "busy",
        message: `${PAST[action]} ${plural(total, "task")} so far.`,
        remedy: "Keep this tab open.",
      });
    } while (cursor);
    return `${PAST[action]} ${plural(total, "task")}.`;
  }
  const scope = `${name ? ` named “${name}”` : ""}${key ? ` with the key “${key}”` : ""}`;
  const question = [`${LABELS[action]} every ${state} task${scope}?`, CONSEQUENCES[action]] as const;
  return (
    <Button
      label={`${LABELS[action]} all`}
      class={action === "retry" ? "primary" : undefined}
      question={question}
      act={act}
    />
  );
}

export function PauseAction({ name, taskKey, isPaused }: { name: string; taskKey?: string; isPaused: boolean }) {
  const action = isPaused ? "resume" : "pause";
  const act = () => change(action, { name, key: taskKey }).then(() => `${PAST[action]} ${taskKey ?? name}.`);
  return <Button label={LABELS[action]} class="small" act={act} />;
}

export function ScheduleAction({ id, isPaused }: { id: string; isPaused: boolean }) {
  const action = isPaused ? "resume" : "pause";
  const act = () => change(`${action}-schedule`, { id }).then(() => `${PAST[action]} ${id}.`);
  return <Button label={LABELS[action]} class="small" act={act} />;
}
