import type { Part } from "../../../api/types.js";
import { count } from "../../format.js";

/** Undefined stands for the end of the list, which a running task moves. */
export type OnMove = (offset: number | undefined) => void;

export function PartPager({ part: { items, offset, size, total }, onMove }: { part: Part<unknown>; onMove: OnMove }) {
  if (items.length === total) return null;
  const button = (label: string, to: number | undefined) => (
    <button key={label} type="button" class="small" onClick={() => onMove(to)}>
      {label}
    </button>
  );
  return (
    <footer>
      <span>
        {count(offset + 1)} to {count(offset + items.length)} of {count(total)}
      </span>
      <div class="row">
        {offset > 0 && [button("First", 0), button("Earlier", Math.max(0, offset - size))]}
        {offset + size < total && [button("Later", offset + size), button("Last", undefined)]}
      </div>
    </footer>
  );
}
