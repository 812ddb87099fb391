import { useEffect, useState } from "preact/hooks";
import { changes, type Failure, type Params, read, toQuery } from "./api.js";

/** After a failure, `data` is still the last answer. */
export interface Live<Answer> {
  readonly data?: Answer | undefined;
  readonly failure?: Failure | undefined;
  /** It is not being refreshed, because the user points at a row. */
  readonly isHeld?: boolean;
}

export interface LiveOptions {
  readonly everyMs?: number;
  /** For a list whose rows move. A refresh could put another row under the click. */
  readonly holds?: boolean;
  /** Shows the last answer while the one for new arguments loads. */
  readonly keepsLast?: boolean;
}

const POLL_MS = 1000;
const POINTING_AT_ROW = "tbody :is(a, button):hover, tbody :focus-visible";

/** Polls an API resource while the tab is visible. */
export function useLive<Answer>(resource: string, params: Params = {}, options?: LiveOptions): Live<Answer> {
  return usePolled(resource + toQuery(params), () => read<Answer>(resource, params), options);
}

/** Repeats `load` while the tab is visible, and after each action. It begins anew when `key` changes. */
export function usePolled<Answer>(
  key: string,
  load: (signal: AbortSignal) => Promise<Answer>,
  { everyMs = POLL_MS, holds = false, keepsLast = false }: LiveOptions = {},
): Live<Answer> {
  const [live, setLive] = useState<Live<Answer> & { key: string }>({ key });
  useEffect(() => {
    let timer: number | undefined;
    let loading: AbortController | undefined;
    const isPointing = (): boolean => holds && document.querySelector(POINTING_AT_ROW) !== null;
    const update = (news: Live<Answer>): void =>
      setLive((before) => ({ ...(before.key === key ? before : {}), ...news, key }));

    async function poll(mayHold: boolean): Promise<void> {
      clearTimeout(timer);
      loading?.abort();
      const { signal } = (loading = new AbortController());
      const isHeld = (): boolean => mayHold && isPointing();
      const news = isHeld()
        ? {}
        : await load(signal).then(
            (data) => ({ data, failure: undefined }),
            (failure) => ({ failure }),
          );
      if (signal.aborted) return;
      // The pointer may have reached a row while the answer was on its way.
      update(isHeld() ? { isHeld: true } : { ...news, isHeld: false });
      if (!document.hidden) timer = window.setTimeout(() => void poll(true), isHeld() ? POLL_MS / 2 : everyMs);
    }

    const refresh = (): void => void poll(false);
    const unmounted = new AbortController();
    changes.addEventListener("change", refresh, { signal: unmounted.signal });
    document.addEventListener("visibilitychange", refresh, { signal: unmounted.signal });
    refresh();
    return () => {
      loading?.abort();
      unmounted.abort();
      clearTimeout(timer);
    };
  }, [key, everyMs, holds]);
  return live.key === key || keepsLast ? live : {};
}
