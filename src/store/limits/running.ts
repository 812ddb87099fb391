import { type Query, q } from "../sql/query.js";

/** What a concurrency limit counts among running tasks: each batch, and each task that is in none. */
export const PLACES = q`count(distinct coalesce(batch, seq))`;

export function countRunning(which: Query): Query {
  return q`(select ${PLACES} from watchbill.tasks where state = 'running' and ${which})`;
}
