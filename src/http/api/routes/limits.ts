import type { Duration } from "../../../base/duration.js";
import { choice, invalidOption, label } from "../../../base/options.js";
import { toAllowance } from "../../../definitions/limit.js";
import type { LimitList, LimitTarget } from "../../../store/contract.js";
import type { DashboardSource } from "../../source.js";
import { type Params, readNumber } from "../params.js";
import type { Router } from "../router.js";

export function limitRoutes(router: Router, { monitor: { access } }: DashboardSource): void {
  const { store } = access;

  router.poll("/limits", (): Promise<LimitList> => store.readLimits());

  router.act("/set-limit", async (params) => {
    const { concurrency, max, per } = params;
    const throttle =
      (max ?? per) === undefined ? undefined : { max: readNumber("max", max) as number, per: per as Duration };
    const [target, allowance] = [
      readTarget(params),
      toAllowance({ concurrency: readNumber("concurrency", concurrency), throttle }),
    ];
    await access.write(() => store.setOverride(target, allowance));
    return { changed: 1 };
  });

  router.act("/clear-limit", async (params) => {
    const target = readTarget(params);
    await access.write(() => store.setOverride(target, undefined));
    return { changed: 1 };
  });
}

function readTarget({ scope, name, key }: Params): LimitTarget {
  if (scope === "limit" && key !== undefined) throw invalidOption("key", key, "no key, since a shared limit has none");
  return {
    scope: choice("scope", scope, ["task", "limit"]),
    name: label("name", name),
    key: key === undefined ? undefined : label("key", key),
  };
}
