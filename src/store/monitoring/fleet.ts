import { type EvictionRow, type Fleet, FOR_EVER, type NodeProblem, type NodeRow, type Served } from "../contract.js";
import { FAILING_SCHEDULES, FIRST_TICKS, firstSchedules } from "../schedules/read.js";
import { NOW } from "../sql/fragments.js";
import { atomically } from "../sql/operation.js";
import { type Operation, q } from "../sql/query.js";
import { RECORDED_GROUNDS } from "./frozen-nodes.js";

const SHOWN = 100;

export function* readFleet(): Operation<Fleet> {
  const [[clock], leases, evictions, singletons, schedules, failingSchedules, firstTicks, pauses] = yield* atomically([
    q<{ now: number }>`select ${NOW} as now`,
    q<Omit<NodeRow, "serves" | "problems"> & { serves: string; problems: string | null }>`
      select id, host, pid, machine, address, heartbeat as beat, heartbeat_at as beat_at, joined_at, evicted, serves, problems,
        (select count(*) from watchbill.tasks where state = 'running' and owner = n.id) as running
      from watchbill.nodes n order by joined_at, id`,
    q<EvictionRow>`
      select node, at, ${RECORDED_GROUNDS} as grounds, evicted_by, host, pid, last_beat_at
      from watchbill.evictions e order by at desc limit ${SHOWN}`,
    q<Fleet["singletons"][number]>`select name, owner, fence, since from watchbill.singletons order by name`,
    firstSchedules(SHOWN + 1),
    FAILING_SCHEDULES,
    FIRST_TICKS,
    q<Fleet["pauses"][number]>`
      select name, nullif(key, '') as key, nullif(until, ${FOR_EVER}) as until from watchbill.pauses
      where until > ${NOW} order by key <> '', name, key limit ${10 * SHOWN}`,
  ]);
  const nodes = leases.map((lease) => ({
    ...lease,
    serves: JSON.parse(lease.serves) as Served[],
    problems: JSON.parse(lease.problems ?? "[]") as NodeProblem[],
  }));
  return {
    now: clock?.now as number,
    nodes,
    evictions,
    singletons,
    schedules: schedules.slice(0, SHOWN),
    hasMoreSchedules: schedules.length > SHOWN,
    failingSchedules,
    firstTicks,
    pauses,
  };
}
