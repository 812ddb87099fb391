import { useState } from "preact/hooks";
import type { ErrorGroup, ErrorGroups } from "../../api/types.js";
import { openBulkDialog } from "../actions/bulk.js";
import { Button } from "../actions/button.js";
import { read } from "../api.js";
import { mergeGroups } from "../error-group.js";
import { atLeast, count, plural } from "../format.js";
import { usePolled } from "../live.js";
import { Card, Loaded } from "../parts/basics.js";
import { type Column, Table } from "../parts/table.js";
import { wrapped } from "../parts/task-table.js";
import { When } from "../parts/when.js";
import { link } from "../route.js";

/** How many of the latest deaths are grouped at first. Each click on "Look further back" multiplies it. */
const DEPTH = { first: 5000, growth: 4 } as const;
const GROUPS_SHOWN = 10;
/** Grouping reads every error, so a deeper look is repeated less often. */
const REFRESH = { msPerTask: 2, fewTasks: 1000 } as const;

interface Grouped {
  readonly groups: readonly ErrorGroup[];
  readonly tasks: number;
  readonly hasOlder: boolean;
}

async function loadGroups(name: string | undefined, depth: number, signal: AbortSignal): Promise<Grouped> {
  const groups = new Map<string, ErrorGroup>();
  let [tasks, cursor]: [number, string | undefined] = [0, undefined];
  do {
    const piece: ErrorGroups = await read("error-groups", { name, cursor });
    for (const group of piece.groups) {
      groups.set(group.id, mergeGroups(groups.get(group.id), group));
      tasks += group.tasks;
    }
    cursor = piece.cursor;
  } while (cursor !== undefined && tasks < depth && !signal.aborted);
  return { groups: [...groups.values()], tasks, hasOlder: cursor !== undefined };
}

const retryGroup = ({ id, name }: ErrorGroup): void =>
  openBulkDialog({ action: "retry", filter: { state: "dead", name, group: id } });

const columns = (hasOlder: boolean): Column<ErrorGroup>[] => [
  { title: "Name", cell: ({ name }) => wrapped(name, "strong") },
  { title: "Step", cell: ({ step }) => wrapped(step) },
  {
    title: "Error",
    class: "wide",
    cell: ({ error, varies }) => (
      <>
        {wrapped(error, "error")} {varies && <small>and the like</small>}
      </>
    ),
  },
  {
    title: "Tasks",
    class: "number",
    cell: ({ id, name, tasks }) => (
      <a class="strong" href={link("dead", { name, group: id })}>
        {atLeast(tasks, hasOlder)}
      </a>
    ),
  },
  { title: "First", class: "number", cell: ({ firstAt }) => <When at={firstAt} /> },
  { title: "Last", class: "number", cell: ({ lastAt }) => <When at={lastAt} /> },
  {
    title: "",
    class: "number",
    cell: (group) => (
      <Button class="small" onPress={() => retryGroup(group)}>
        Retry these
      </Button>
    ),
  },
];

/** Dead tasks by name, step and error, with the latest death first. */
export function ErrorGroupTable({ name, deaths }: { name: string | undefined; deaths: number }) {
  const [depth, setDepth] = useState<number>(DEPTH.first);
  const [shown, setShown] = useState(GROUPS_SHOWN);
  const options = {
    everyMs: REFRESH.msPerTask * (deaths < REFRESH.fewTasks ? REFRESH.fewTasks : depth),
    holds: true,
    keepsLast: true,
  };
  return (
    <Loaded live={usePolled(String(depth), (signal) => loadGroups(name, depth, signal), options)}>
      {({ groups, tasks, hasOlder }) =>
        groups.length > 0 && (
          <Card title="By error">
            <Table rows={groups.slice(0, shown)} columns={columns(hasOlder)} keyOf={({ id }) => id} empty={null} />
            <footer>
              <span>
                {plural(groups.length, "error")} among{" "}
                {hasOlder ? `the latest ${count(tasks)} deaths` : plural(tasks, "dead task")}
              </span>
              <div class="row">
                {groups.length > shown && (
                  <button type="button" class="small" onClick={() => setShown(shown * DEPTH.growth)}>
                    Show more errors
                  </button>
                )}
                {hasOlder && (
                  <button type="button" class="small" onClick={() => setDepth(depth * DEPTH.growth)}>
                    Look further back
                  </button>
                )}
              </div>
            </footer>
          </Card>
        )
      }
    </Loaded>
  );
}
