import type { Excerpt, WholeValue } from "../../api/types.js";
import { Dialog, openDialog } from "../actions/dialog.js";
import type { Params } from "../api.js";
import { useLive } from "../live.js";
import { Loaded } from "./basics.js";

/** A whole value may be large, so it is not polled. */
export const RARELY = { everyMs: 3_600_000 } as const;

interface WholeProps {
  readonly title: string;
  /** The request that gives the whole value. */
  readonly resource: string;
  readonly params: Params;
}

function WholeDialog({ title, resource, params }: WholeProps) {
  return (
    <Dialog title={title} isWide>
      <Loaded live={useLive<WholeValue>(resource, params, RARELY)}>
        {({ text }) => <pre tabindex={0}>{text}</pre>}
      </Loaded>
    </Dialog>
  );
}

export const ShowAll = (props: WholeProps) => (
  <button type="button" class="link" onClick={() => openDialog(<WholeDialog {...props} />)}>
    Show all
  </button>
);

/** A user's value in a line of text. */
export const Value = ({ value, ...whole }: WholeProps & { value: Excerpt }) => (
  <>
    <span class="mono text">{value.text}</span> {value.isCut && <ShowAll {...whole} />}
  </>
);
