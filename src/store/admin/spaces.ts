import type { TupleKeys, TupleRow } from "../contract.js";
import { oldestMatches } from "../space/tuple-index.js";
import { isIn, NOW } from "../sql/fragments.js";
import { atomically } from "../sql/operation.js";
import { type Operation, q } from "../sql/query.js";

const LONGEST_BODY = 16_384;

/** The oldest tuples that match the pattern, or without one, any tuples of the space. */
export function* listTuples(space: string, pattern: TupleKeys | undefined, limit: number): Operation<TupleRow[]> {
  const matches = pattern && (yield* oldestMatches(pattern, { limit, includeLoaned: true }));
  const [rows] = yield* atomically([
    q<TupleRow>`
      select seq, case when octet_length(body) <= ${LONGEST_BODY} then body end as body, octet_length(body) as bytes,
        written_at, expires_at, loan is not null as is_on_loan, owner
      from watchbill.tuples where ${matches ? q`seq ${isIn(matches.map(({ seq }) => seq))}` : q`space = ${space}`}
        and coalesce(expires_at > ${NOW} or loan is not null, true) limit ${limit}`,
  ]);
  return rows.sort((a, b) => a.seq - b.seq);
}
