import { label } from "../../../base/options.js";
import type { DashboardSource } from "../../source.js";
import { readValue } from "../params.js";
import type { Router } from "../router.js";
import type { Changed } from "../types.js";

const counted = (hasChanged: boolean): Changed => ({ changed: Number(hasChanged) });

/** The actions on one task. */
export function taskActionRoutes(router: Router, { client }: DashboardSource): void {
  router.act("/retry", async ({ id, from }, body) => {
    const input = body === "" ? undefined : readValue("input", body);
    return counted(await client.retry(label("id", id), { from, input }));
  });
  router.act("/cancel", async ({ id }) => counted(await client.cancel(label("id", id))));
  router.act("/delete", async ({ id }) => counted(await client.delete(label("id", id))));
  router.act("/run-now", async ({ id }) => counted(await client.reschedule(label("id", id), { delay: 0 })));
  // The page gives each message an id, so that sending it again after a lost reply delivers it once.
  router.act("/send", async ({ id, message, messageId }, body) => {
    await client.send(label("id", id), label("message", message), readValue("value", body), { id: messageId });
    return counted(true);
  });
}
