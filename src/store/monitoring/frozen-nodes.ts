import { hasAny, NOW } from "../sql/fragments.js";
import { atomically } from "../sql/operation.js";
import { type Operation, type Query, q } from "../sql/query.js";

// `watchbill run` kills a worker that has frozen, and its peers then see only that the process is gone. The cause is
// stored apart from the eviction, because either may come first, and readers put the two together.

/** An older eviction with the same pid was another process's. */
const RECENT_MS = 300_000;
/** Longer than the default `keep` of a dead task, whose history names the node. */
const KEPT_MS = 35 * 86_400_000;

export function* noteFrozen(host: string, pid: number): Operation<void> {
  yield* atomically([
    q`insert into watchbill.frozen_nodes (node, at)
      select id, ${NOW} from (
        select id from watchbill.nodes where host = ${host} and pid = ${pid}
        union select node from watchbill.evictions where host = ${host} and pid = ${pid} and at > ${NOW} - ${RECENT_MS}) found
      where true on conflict do nothing`,
    q`delete from watchbill.frozen_nodes where at < ${NOW} - ${KEPT_MS}`,
  ]);
}

/** The `RecordedGrounds` of the row `e`, an eviction or an event. */
export const RECORDED_GROUNDS: Query = q`
  case when e.grounds = 'gone' and ${hasAny(q`from watchbill.frozen_nodes f where f.node = e.node`)} then 'frozen'
    else e.grounds end`;
