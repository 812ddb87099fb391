import type { ComponentChildren as Children } from "preact";
import { useEffect } from "preact/hooks";
import type { Params } from "../api.js";
import { go, link, type Page } from "../route.js";

// A cursor leads only forwards, so the tab remembers which page led to which.

/** Stands for the page before the first. No cursor has a NUL in it. */
const IS_FIRST = "\0";

const keyOf = (page: Page, params: Params): string => `watchbill before ${link(page, params)}`;

interface PagerProps {
  readonly page: Page;
  /** The route's parameters, with the `cursor` of the page that is shown. */
  readonly params: Params;
  readonly next: string | undefined;
  readonly isEmpty: boolean;
  readonly children?: Children;
}

/** The footer of a list. A search reads a bounded piece for each request, so it goes on by itself past an empty page. */
export function Pager({ page, params, next, isEmpty, children }: PagerProps) {
  const { cursor, ...filter } = params;
  const at = (position: string | undefined): Params => ({ ...filter, cursor: position });
  const previous = sessionStorage.getItem(keyOf(page, at(cursor)));
  useEffect(() => {
    if (!isEmpty || next === undefined) return;
    sessionStorage.removeItem(keyOf(page, at(cursor)));
    // If nothing came before, the page that is found is the first.
    sessionStorage.setItem(keyOf(page, at(next)), cursor === undefined ? IS_FIRST : (previous ?? ""));
    go(page, at(next), { replaces: true });
  }, [cursor, next, isEmpty]);
  const isFirst = cursor === undefined || previous === IS_FIRST;
  const isOnlyPage = cursor === undefined && next === undefined;
  if ((isEmpty && next !== undefined) || (isOnlyPage && (isEmpty || !children))) return null;
  const rememberThis = (): void => sessionStorage.setItem(keyOf(page, at(next)), isFirst ? "" : cursor);
  return (
    <footer>
      <span>{children}</span>
      <div class="row">
        {cursor !== undefined && previous !== "" && (
          <a class="button small" href={link(page, at(undefined))}>
            {isFirst ? "Search again" : "First page"}
          </a>
        )}
        {!isFirst && previous !== null && (
          <a class="button small" href={link(page, at(previous))}>
            Previous page
          </a>
        )}
        {next !== undefined && (
          <a class="button small" href={link(page, at(next))} onClick={rememberThis}>
            Next page
          </a>
        )}
      </div>
    </footer>
  );
}

export const Searching = () => <div class="empty loading">Searching further back…</div>;
