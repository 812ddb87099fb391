import { useEffect, useState } from "preact/hooks";
import { Notice, type Tone } from "../parts/basics.js";

interface Toast {
  readonly tone: Tone;
  readonly message: string;
  readonly remedy?: string;
}

const TOAST_MS = 6000;
let setShown: (toast: Toast) => void = () => {};

export const showToast = (toast: Toast): void => setShown(toast);

/** Tells how the last action went. Bad news stays until it is dismissed. */
export function Toasts() {
  const [toast, setToast] = useState<Toast | undefined>(undefined);
  setShown = setToast;
  const dismiss = (): void => setToast(undefined);
  useEffect(() => {
    const timer = toast?.tone === "good" ? setTimeout(dismiss, TOAST_MS) : undefined;
    return () => clearTimeout(timer);
  }, [toast]);
  return (
    <div class="toasts" aria-live="polite">
      {toast && (
        <Notice {...toast}>
          {toast.tone !== "good" && (
            <button type="button" class="link" onClick={dismiss}>
              Dismiss
            </button>
          )}
        </Notice>
      )}
    </div>
  );
}
