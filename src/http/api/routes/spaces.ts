import { WatchbillError } from "../../../base/errors.js";
import { label } from "../../../base/options.js";
import { ANY, patternKeys } from "../../../definitions/tuple.js";
import type { SpaceSizes, TupleRow, WaiterRow } from "../../../store/contract.js";
import type { DashboardSource } from "../../source.js";
import { readNumber, readPattern, readTuple } from "../params.js";
import type { Router } from "../router.js";
import type { TupleList, TupleView, WaiterList, WaiterView, WholeValue } from "../types.js";
import { lineExcerpt, showWhole, toAwaited } from "../values.js";

const PAGE = { tuples: 100, waiters: 50 } as const;

/** Tuple spaces, and the tasks that wait for a tuple or a message. */
export function spaceRoutes(router: Router, { client, monitor }: DashboardSource): void {
  const { store } = monitor.access;

  router.poll("/spaces", (): Promise<SpaceSizes> => monitor.spaces({ isFresh: true }));

  router.poll("/tuples", async ({ space, pattern }): Promise<TupleList> => {
    const name = label("space", space);
    const keys = pattern === undefined ? undefined : patternKeys(name, readPattern(pattern));
    const rows = await store.listTuples(name, keys, PAGE.tuples + 1);
    return { tuples: rows.slice(0, PAGE.tuples).map(toTupleView), hasMore: rows.length > PAGE.tuples };
  });

  router.read("/tuple", async ({ seq }): Promise<WholeValue> => {
    const body = await store.readTupleBody(readNumber("seq", seq ?? "") as number);
    if (body !== undefined) return { text: showWhole(body) };
    throw new WatchbillError("NOT_FOUND", { message: "The tuple is gone.", remedy: "It was taken, or has expired." });
  });

  router.pollSearch(
    "/waiters",
    async ({ space, cursor }): Promise<WaiterList> => {
      const name = space === undefined ? undefined : label("space", space);
      const beforeSeq = readNumber("cursor", cursor) ?? Number.MAX_SAFE_INTEGER;
      const { waiters, next } = await store.listWaiters(name, beforeSeq, PAGE.waiters);
      return { waiters: waiters.map(toWaiterView), cursor: next?.toString() };
    },
    ({ waiters }) => waiters,
  );

  router.act("/write-tuple", async ({ space }, body) => {
    const tuple = readTuple("tuple", body);
    if (tuple.includes(ANY)) {
      throw new WatchbillError("INVALID_OPTION", {
        message: "A tuple has no wildcard.",
        remedy: "Replace each * with a value.",
      });
    }
    await client.space(label("space", space)).write(tuple as never);
    return { changed: 1 };
  });
}

function toTupleView({ body, bytes, isOnLoan, ...row }: TupleRow): TupleView {
  const value = body === null ? { text: `(${bytes} bytes)`, isCut: true } : lineExcerpt(body, true);
  return { ...row, value, isOnLoan: isOnLoan === 1 };
}

function toWaiterView({ awaited, takes, ...row }: WaiterRow): WaiterView {
  return { ...row, takes: takes === 1, awaited: awaited === null ? undefined : toAwaited(awaited) };
}
