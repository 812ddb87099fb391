import type { LimitedClaimRequest, SharedLimit } from "../contract.js";
import { hasAny, NOW } from "../sql/fragments.js";
import { type Query, q } from "../sql/query.js";
import { allowanceOf, isAsRead, overrideOf } from "./overrides.js";
import { countRunning } from "./running.js";
import { SlidingWindow, stampedNow } from "./sliding-window.js";

// A shared limit has a row like a name's. A claim reads both, and commits only if neither has been claimed under since.
//
// The node whose task ends is the first to know, and could keep every place for its own names. So a claim that finds no
// place notes its name in the row, and nodes that do not serve that name leave one place free for it.

/** How long a place is left free, unless the node leaves. A node that still wants it asks again at each poll. */
const WANTED_MS = 3000;

const IS_WANTED = q`(coalesce(wanted_until, 0) > ${NOW}
  and ${hasAny(q`from watchbill.nodes n where n.id = wanted_on and n.evicted is null`)})`;

export interface SharedRow {
  readonly claimedBy: string;
  readonly starts: string | null;
  readonly override: string | null;
  readonly running: number;
  readonly wantedBy: string | null;
}

export function addSharedLimit({ name }: SharedLimit): Query {
  return q`
    insert into watchbill.shared_limits (name) select ${name}
    where not ${hasAny(q`from watchbill.shared_limits where name = ${name}`)} on conflict do nothing`;
}

export function readSharedLimit({ name }: SharedLimit): Query<SharedRow> {
  return q`
    select claimed_by, starts, ${overrideOf("limit", name)} as override, ${countRunning(q`shared_limit = ${name}`)} as running,
      case when ${IS_WANTED} then wanted_by end as wanted_by
    from watchbill.shared_limits where name = ${name}`;
}

/** A shared limit, as one claim has read it. */
export class SharedRoom {
  readonly starts: SlidingWindow;
  /** How many tasks the claim may start. */
  readonly room: number;
  readonly #limit: string;
  readonly #taskName: string;
  readonly #owner: string;
  readonly #row: SharedRow;
  readonly #now: number;

  constructor(limit: SharedLimit, row: SharedRow, request: LimitedClaimRequest, now: number) {
    const { concurrency = Infinity, throttle } = allowanceOf(limit, row.override, request.padsThrottles);
    const leavesOne = row.wantedBy !== null && !(request.sharedWith ?? [request.name]).includes(row.wantedBy);
    this.starts = new SlidingWindow(row.starts, throttle, now);
    this.room = Math.max(0, Math.min(this.starts.room, concurrency - row.running) - Number(leavesOne));
    this.#limit = limit.name;
    this.#taskName = request.name;
    this.#owner = request.owner;
    this.#row = row;
    this.#now = now;
  }

  /** Whether no other claim, and no `setLimit`, has come in between. It locks the row. */
  get isUnchanged(): Query {
    return q`(select claimed_by from watchbill.shared_limits where name = ${this.#limit} for update) = ${this.#row.claimedBy}
      and ${isAsRead(overrideOf("limit", this.#limit), this.#row.override)}`;
  }

  save(token: string, condition: Query): Query {
    return q`
      update watchbill.shared_limits set claimed_by = ${token}, starts = ${stampedNow(q`${this.starts.toStored()}`, this.#now)},
        wanted_until = case when wanted_by <> ${this.#taskName} then wanted_until end
      where name = ${this.#limit} and ${condition}`;
  }

  /** For a claim that had a task to start and found no place. */
  get askForPlace(): Query | false {
    return (
      this.#row.wantedBy === null &&
      q`update watchbill.shared_limits set wanted_by = ${this.#taskName}, wanted_on = ${this.#owner}, wanted_until = ${NOW} + ${WANTED_MS}
        where name = ${this.#limit} and not ${IS_WANTED}`
    );
  }
}
