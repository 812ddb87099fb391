import { useLayoutEffect } from "preact/hooks";

// A browser restores the scroll position at once, when the page is still empty. So the app does it, as the data arrives.

const RESTORE_MS = 5000;
/** By the id that each entry of the browser's history is given when it is first shown. */
const positions = new Map<number, number>();

history.scrollRestoration = "manual";

/** Shows a new page from its top, and one that Back or Forward returns to where it was left. */
export function useScrollMemory(hash: string): void {
  useLayoutEffect(() => {
    if (history.state?.entry === undefined) history.replaceState({ entry: Math.random() }, "");
    const { entry } = history.state as { entry: number };
    const wanted = positions.get(entry) ?? 0;
    const left = new AbortController();
    let isRestoring = true;
    const growth = new ResizeObserver(restore);
    const timer = setTimeout(stopRestoring, RESTORE_MS);

    function stopRestoring(): void {
      isRestoring = false;
      growth.disconnect();
      clearTimeout(timer);
    }
    function restore(): void {
      scrollTo(0, wanted);
      if (wanted === 0) stopRestoring();
    }
    function remember(): void {
      if (!isRestoring && history.state?.entry === entry) positions.set(entry, scrollY);
    }

    growth.observe(document.body);
    restore();
    for (const input of ["wheel", "touchstart", "keydown", "pointerdown"])
      addEventListener(input, stopRestoring, { signal: left.signal, passive: true });
    for (const event of ["scroll", "click"]) addEventListener(event, remember, { signal: left.signal });
    return () => {
      left.abort();
      stopRestoring();
    };
  }, [hash]);
}
