import { useEffect, useMemo, useRef, useState } from "preact/hooks";
import type { Params } from "../api.js";
import { describeGroup } from "../error-group.js";
import { describeFilter } from "../filter.js";
import { capitalized, count, plural } from "../format.js";
import { Notice } from "../parts/basics.js";
import { type BulkAction, BulkJob } from "./bulk-job.js";
import { Button } from "./button.js";
import { closeDialog, Dialog, openDialog } from "./dialog.js";
import { CONSEQUENCES } from "./task.js";
import { showToast } from "./toasts.js";

const PAST = { retry: "Retried", cancel: "Cancelled", delete: "Deleted" } as const;

interface BulkProps {
  readonly action: BulkAction;
  readonly filter: Params;
}

export const openBulkDialog = (props: BulkProps): void => openDialog(<BulkDialog {...props} />);

/** What has been done, and what is left. */
function account({ total, handled, changed }: BulkJob, action: BulkAction): string {
  const movedOn = handled > changed ? ` ${count(handled - changed)} had already moved on.` : "";
  const left = total > handled ? ` ${count(total - handled)} of ${count(total)} are left.` : "";
  return `${PAST[action]} ${plural(changed, "task")}.${movedOn}${left}`;
}

function BulkDialog({ action, filter }: BulkProps) {
  const [, redraw] = useState({});
  const job = useMemo(() => new BulkJob(action, filter, () => redraw({})), []);
  const working = useRef(Promise.resolve());
  const proceed = (): void => void (working.current = job.proceed());
  const { phase, failure, total, group } = job;

  useEffect(() => {
    proceed();
    return () => {
      job.stop();
      void working.current.then(() => {
        if (job.phase === "finished") showToast({ tone: "good", message: account(job, action) });
        else if (job.phase === "changing") showToast({ tone: "warn", message: `Stopped. ${account(job, action)}` });
      });
    };
  }, []);
  useEffect(() => {
    if (phase === "finished") closeDialog();
  }, [phase]);

  const isChanging = phase === "changing" && !failure;
  const canProceed = failure !== undefined || (phase === "counted" && total > 0);
  const confirm = canProceed && (
    <Button class={action === "retry" ? "primary" : "danger"} onPress={proceed}>
      {failure ? "Continue" : `${capitalized(action)} ${plural(total, "task")}`}
    </Button>
  );
  return (
    <Dialog
      title={`${capitalized(action)} these tasks?`}
      isBusy={phase === "changing"}
      closeLabel={phase === "changing" ? "Stop" : "Back"}
      confirm={confirm}
    >
      <dl>
        {[...describeFilter(filter), ...(group ? describeGroup(group) : [])].map(([term, value]) => (
          <div>
            <dt>{term}</dt>
            <dd>{value}</dd>
          </div>
        ))}
        <div>
          <dt>Tasks</dt>
          <dd class="strong">{phase === "counting" ? `${count(total)} so far…` : count(total)}</dd>
        </div>
      </dl>
      <p>{CONSEQUENCES[action]} Only the tasks that were counted here are changed.</p>
      {isChanging && <Notice tone="busy" message={account(job, action)} remedy="Keep this tab open." />}
      {failure && (
        <Notice
          tone="bad"
          message={failure.message}
          remedy={
            phase === "counting"
              ? "Nothing has been changed."
              : `${account(job, action)} The last request may have changed some of those. Nothing more is sent until you continue.`
          }
        />
      )}
    </Dialog>
  );
}
