import { BYTES_PER_ENTRY, type StreamEntry, type StreamPage, type StreamRequest } from "../contract.js";
import { table } from "../sql/batch.js";
import { isKey, joinFirstRows } from "../sql/fragments.js";
import { type Operation, q } from "../sql/query.js";
import { lastPosition, TRIMMED_TO } from "./write.js";

/** The pages of one read share this many bytes. Each has at least one entry, however large. */
const BYTES_PER_READ = 4_000_000;
const MAX_BYTES_PER_PAGE = 1_000_000;

/** A row is an entry, or else describes the task, and then has the position of its last entry. */
type Row = StreamEntry &
  Pick<StreamPage, "progress"> & { place: number; state: StreamPage["state"] | null; trimmedTo: number | null };

export function* findStream(id: string): Operation<number | undefined> {
  const [task] = yield* q<{ seq: number }>`select seq from watchbill.tasks where id = ${id}`;
  return task?.seq;
}

/** It is one statement, so that a task is never seen to have ended without its last chunks. */
export function* readStreams(requests: readonly StreamRequest[]): Operation<(StreamPage | undefined)[]> {
  const keyOf = ({ task, after }: StreamRequest): string => `${task} ${after}`;
  const distinct = [...new Map(requests.map((request) => [keyOf(request), request])).values()];
  const batch = table(
    distinct.map(({ task, after }, place) => ({ place, task, afterPosition: after })),
    { place: "int", task: "int", afterPosition: "int" },
  );
  const bytes = Math.min(MAX_BYTES_PER_PAGE, Math.ceil(BYTES_PER_READ / distinct.length));
  const first = q`
    select f.position from watchbill.chunks f where f.task = r.task and f.position > r.after_position order by f.position limit 1`;
  const page = q`
    where t.task = r.task and t.position > r.after_position and t.position <= (${first}) + ${bytes}
    order by t.position limit ${Math.ceil(bytes / BYTES_PER_ENTRY)}`;
  const rows = yield* q<Row>`
    select r.place, c.position, c.step, c.round, c.value, c.reset_from, null as state, null as progress, null as trimmed_to
    from ${batch} r ${joinFirstRows("watchbill.chunks", "c", page)} where c.position is not null
    union all
    select r.place, ${lastPosition(q`t.seq`)}, null, null, null, null, t.state, t.progress, ${TRIMMED_TO}
    from ${batch} r cross join watchbill.tasks t where t.seq ${isKey(q`r.task`)}`;

  const entries = distinct.map((): StreamEntry[] => []);
  for (const row of rows) if (row.state === null) entries[row.place]?.push(row);
  const pages = new Map<string, StreamPage>();
  for (const { place, position, state, progress, trimmedTo } of rows) {
    const [request, found] = [distinct[place], entries[place]];
    if (state === null || !request || !found) continue;
    found.sort((a, b) => a.position - b.position);
    const hasMore = position > (found.at(-1)?.position ?? Infinity);
    pages.set(keyOf(request), { entries: found, hasMore, trimmedTo: Math.max(0, trimmedTo ?? 0), state, progress });
  }
  return requests.map((request) => pages.get(keyOf(request)));
}
