import { useEffect, useState } from "preact/hooks";
import { type Params, toQuery } from "./api.js";

// The route is in the URL's fragment, so every view has a link, and the server has one page to serve.

export type Page =
  "overview" | "history" | "tasks" | "task" | "dead" | "fleet" | "schedules" | "limits" | "waiters" | "spaces";

export const link = (page: Page, params: Params = {}): string => `#/${page}${toQuery(params)}`;

/** The route has changed by the time this returns, so a dialog that is opened next belongs to the new one. */
export function go(page: Page, params: Params, { replaces = false } = {}): void {
  const hash = link(page, params);
  if (hash === location.hash) return;
  if (replaces) history.replaceState(history.state, "", hash);
  else history.pushState(null, "", hash);
  dispatchEvent(new HashChangeEvent("hashchange"));
}

export function useRoute(): { hash: string; page: string; params: Params } {
  const [hash, setHash] = useState(location.hash);
  useEffect(() => {
    const follow = (): void => setHash(location.hash);
    addEventListener("hashchange", follow);
    follow();
    return () => removeEventListener("hashchange", follow);
  }, []);
  const [, page, query] = /^#?\/?([^?]*)(.*)$/s.exec(hash) ?? [];
  const given = [...new URLSearchParams(query)].filter(([, value]) => value !== "");
  return { hash, page: page || "overview", params: Object.fromEntries(given) };
}
