// An AI support agent. `watchbill run examples/support-agent/tasks.mjs` would run it as it is.
import * as v from "valibot";
import { limit, message, task } from "watchbill";
import { askModel, callShop } from "./services.mjs";

export const question = message("question", v.pipe(v.string(), v.nonEmpty()));
/** Each tool call has its own kind of message, so that an approval can never count for another call. */
export const approval = (callId) => message(`approval:${callId}`, v.boolean());

/** The shop's API takes two calls at a time, whichever tools, chats and workers they come from. */
const shop = limit("shop", { concurrency: 2 });

const tool = (name) =>
  task(name, { limit: shop }, (input, run) => run.step("call", (step) => callShop(name, input, step)));
export const findOrder = tool("find-order");
export const trackParcel = tool("track-parcel");
export const refund = tool("refund");
const tools = new Map([findOrder, trackParcel, refund].map((each) => [each.name, each]));

/** One task is one chat. Each round asks the model once, so a chat of any length replays only a few steps. */
export const chat = task("chat", async (history, run) => {
  if (history.at(-1).role === "assistant") {
    const text = await run.receive("question", question, { timeout: "1d" });
    if (text === undefined) return history;
    history = [...history, { role: "user", text }];
  }

  const reply = await run.step("reply", async ({ emit, signal }) => {
    const whole = { role: "assistant", text: "", calls: [], isLast: false };
    for await (const { token, call, isLast } of askModel(history, signal)) {
      if (call) whole.calls.push(call);
      if (isLast) whole.isLast = true;
      if (token) {
        whole.text += token;
        await emit({ token });
      }
    }
    return whole;
  });
  if (reply.isLast) return [...history, reply];

  const results = await Promise.all(reply.calls.map((call) => useTool(call, run)));
  return run.continueAsNew([...history, reply, ...results]);
});

async function useTool(call, run) {
  const answer = (result) => ({ role: "tool", call: call.id, result });
  if (!tools.has(call.tool)) return answer({ error: "There is no such tool." });
  if (call.tool === refund.name && !(await isApproved(call, run))) return answer({ error: "It was not approved." });
  const child = await run.spawn(`start ${call.id}`, tools.get(call.tool), call.input);
  const [outcome] = await run.join(`end ${call.id}`, [child]);
  return answer(outcome.status === "fulfilled" ? outcome.value : { error: outcome.reason.message });
}

async function isApproved(call, run) {
  await run.step(`ask ${call.id}`, ({ emit }) => emit({ confirm: call }));
  const verdict = await run.receive(`approve ${call.id}`, approval(call.id), { timeout: "3d" });
  return verdict === true;
}
