import type { FleetView, NodeView } from "../../api/types.js";
import { GROUNDS } from "../../../client/wording.js";
import { duration, plural, sentence } from "../format.js";
import { useLive } from "../live.js";
import { Badge, Card, Empty, Heading, Loaded, type Tone } from "../parts/basics.js";
import { type Column, Table } from "../parts/table.js";
import { When } from "../parts/when.js";

const SLOW_LOOP_MS = 100;
const PHI_CEILING = 99;

function statusOf({ lease, gossip }: NodeView): [string, Tone] {
  if (lease !== "live") return [lease, "bad"];
  // The node's heartbeats reach the store, so it keeps its tasks whatever gossip reports.
  if (gossip?.status === "dead") return ["unreachable", "warn"];
  return gossip?.status === "suspect" ? ["suspect", "warn"] : ["alive", "good"];
}

function nodeColumns(now: number): Column<NodeView>[] {
  return [
    {
      title: "Node",
      cell: ({ id, host, pid, gossip }) => (
        <>
          <div class="row tight">
            <span class="mono strong">{id}</span>
            {gossip?.isLeader && <span class="badge calm">leader</span>}
          </div>
          <small class="text">{`${host}, pid ${pid}`}</small>
        </>
      ),
    },
    {
      title: "Status",
      cell(node) {
        const [status, tone] = statusOf(node);
        return <Badge tone={tone}>{status}</Badge>;
      },
    },
    { title: "Load", cell: (node) => <Load node={node} /> },
    {
      title: "Phi",
      class: "number",
      cell: ({ gossip }) => gossip && Math.min(PHI_CEILING, gossip.phi).toFixed(1),
    },
    {
      title: "Loop delay",
      class: "number",
      cell: ({ gossip }) => gossip?.report && <LoopDelay ms={gossip.report.loopDelayMs} />,
    },
    {
      title: "Last beat",
      class: "number",
      cell: ({ beatAt }) => `${duration(Math.max(0, now - beatAt))} ago`,
    },
    {
      title: "Up for",
      class: "number",
      cell: ({ lease, joinedAt }) => (lease === "live" ? duration(Math.max(0, now - joinedAt)) : undefined),
    },
    { title: "Version", class: "number", cell: ({ gossip }) => gossip?.report?.version },
    {
      title: "Serves",
      class: "number",
      cell: ({ serves }) => (
        <details>
          <summary>{plural(serves.length, "name")}</summary>
          {serves.map((name) => (
            <div class="text">{name}</div>
          ))}
        </details>
      ),
    },
  ];
}

const LoopDelay = ({ ms }: { ms: number }) => (
  <span class={ms >= SLOW_LOOP_MS ? "error" : undefined}>{ms ? duration(ms) : "<5ms"}</span>
);

/** A fast node prefetches tasks, so it may hold more than it has slots. */
function Load({ node: { running, gossip } }: { node: NodeView }) {
  const slots = gossip?.report?.slots;
  if (slots === undefined) return <>{plural(running, "task")}</>;
  const busy = Math.min(running, slots);
  return (
    <div class="row tight">
      <div class="track load busy">
        <i style={{ width: `${(100 * busy) / slots}%` }} />
      </div>
      {busy} / {slots}
      {running > busy && <small>+{running - busy} ahead</small>}
    </div>
  );
}

const SINGLETON_COLUMNS: Column<FleetView["singletons"][number]>[] = [
  { title: "Name", cell: ({ name }) => <span class="text strong">{name}</span> },
  {
    title: "Held by",
    cell: ({ owner, isHeld }) =>
      isHeld ? (
        <span class="mono">{owner}</span>
      ) : (
        <>
          <Badge tone="warn">vacant</Badge> {owner && <small>Its last holder has stopped.</small>}
        </>
      ),
  },
  { title: "Term", class: "number", cell: ({ fence }) => fence },
  {
    title: "Since",
    class: "number",
    cell: ({ since, owner, isHeld }) => <When at={owner && !isHeld ? null : since} />,
  },
];

const EVICTION_COLUMNS: Column<FleetView["evictions"][number]>[] = [
  {
    title: "Node",
    cell: ({ node, host, pid }) => (
      <>
        <span class="mono strong">{node}</span>
        <small class="text">{`${host}, pid ${pid}`}</small>
      </>
    ),
  },
  {
    title: "Grounds",
    cell: ({ grounds }) => <Badge tone={grounds === "left" ? "plain" : "bad"}>{grounds}</Badge>,
  },
  {
    title: "What was seen",
    class: "wide",
    cell: ({ grounds }) => <span class="text">{sentence(GROUNDS[grounds])}</span>,
  },
  {
    title: "Evicted by",
    cell: ({ node, evictedBy }) => (evictedBy === node ? "itself" : <span class="mono">{evictedBy}</span>),
  },
  {
    title: "After last beat",
    class: "number",
    cell: ({ at, lastBeatAt }) => duration(Math.max(0, at - lastBeatAt)),
  },
  { title: "When", class: "number", cell: ({ at }) => <When at={at} /> },
];

export function Fleet() {
  return (
    <>
      <Heading
        title="Fleet"
        about="Peers guess who has failed, and the store decides. Phi is how suspicious a node's silence is."
      />
      <Loaded live={useLive<FleetView>("fleet")}>
        {({ now, nodes, singletons, evictions }) => (
          <>
            <Card title="Nodes">
              <Table
                rows={nodes}
                keyOf={({ id }) => id}
                columns={nodeColumns(now)}
                empty={
                  <Empty title="No node is running">
                    Tasks wait safely until one starts: <code>watchbill run tasks.ts</code>
                  </Empty>
                }
              />
            </Card>
            {singletons.length > 0 && (
              <Card title="Singletons">
                <Table rows={singletons} keyOf={({ name }) => name} empty={null} columns={SINGLETON_COLUMNS} />
              </Card>
            )}
            <Card title="Recent evictions">
              <Table
                rows={evictions}
                keyOf={({ node }) => node}
                empty={
                  <Empty title="None in the last week">When a node stops or fails, the grounds are shown here.</Empty>
                }
                columns={EVICTION_COLUMNS}
              />
            </Card>
          </>
        )}
      </Loaded>
    </>
  );
}
