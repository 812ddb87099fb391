import { type Clock, sleep } from "../../base/clock.js";
import { ignore } from "../../base/ignore.js";
import type { Random } from "../../base/random.js";
import { retry } from "../../resilience/retry.js";
import type { Hint } from "../contract.js";
import { HINT_CHANNEL } from "../operations/notices.js";
import type { Dialer } from "./dialer.js";

const PROBE_EVERY_MS = 10_000;
const DEADLINE_MS = 5000;

export interface ListenerParts {
  readonly dialer: Dialer;
  /** Our own connections' name. */
  readonly name: string;
  readonly clock: Clock;
  readonly random: Random;
}

/** Passes on other processes' hints until the signal aborts, on a connection of its own that it keeps mended. */
export async function listen(parts: ListenerParts, onHint: (hint: Hint) => void, signal: AbortSignal): Promise<void> {
  const { dialer, name, clock, random } = parts;
  const listenOnce = async (): Promise<void> => {
    const connection = await dialer.dial();
    const ended = new AbortController();
    connection.client.on("end", () => ended.abort());
    try {
      // Through a pooler LISTEN succeeds and then hears nothing. Polling and gossip take its place.
      if (connection.pooled) return;
      connection.client.on("notification", ({ payload = "" }) => {
        if (!payload.startsWith(`${name}\n`)) onHint(parseHint(payload));
      });
      await connection.send([{ text: `listen ${HINT_CHANNEL}`, values: [] }], DEADLINE_MS);
      onHint({ kind: "changed" });
      const either = AbortSignal.any([signal, ended.signal]);
      for (;;) {
        await sleep(clock, PROBE_EVERY_MS, either);
        await connection.send([{ text: "select 1", values: [] }], DEADLINE_MS);
      }
    } finally {
      await connection.close();
    }
  };
  await retry({ retries: Infinity, backoff: { max: "2s" }, clock, random })
    .execute(listenOnce, signal)
    .catch(ignore);
}

function parseHint(payload: string): Hint {
  try {
    return { kind: "changed", ...JSON.parse(payload.slice(payload.indexOf("\n"))) };
  } catch {
    // Anybody may notify the channel.
    return { kind: "changed" };
  }
}
