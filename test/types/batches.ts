import { batch, connect, start } from "watchbill";
import { z } from "zod";

const measure = batch("measure", { max: 5 }, (texts: string[]) =>
  texts.map((text) => text.length || new Error("Empty")),
);
(await connect().result(measure, "id")) satisfies number;
// @ts-expect-error The input has another type.
await connect().enqueue(measure, 3);

const save = batch(
  "save",
  { max: 5, input: z.object({ tenant: z.string() }), key: ({ tenant }) => tenant },
  async () => {},
);
// @ts-expect-error Callers are promised a number.
batch<string, number>("count", { max: 5 }).handle(() => {});

const declared = batch<string>("declared", { max: 5 });
await start({ tasks: [measure, save, declared.handle(() => {})] });
// @ts-expect-error It has no handler.
await start({ tasks: [declared] });
