// A node refuses a task with no handler at run time, so the compiler must too.
import { start, type Task, task } from "watchbill";
import { testNode } from "watchbill/testing";
import { z } from "zod";

const plain = task<string, string>("plain");
const withInput = task("input", { input: z.string() });
const withOutput = task("output", { output: z.string() });
const withBoth = task("both", { input: z.string(), output: z.string() });
const served = task("served", { retries: 1 }, () => {});

// @ts-expect-error
await start({ tasks: [served, plain] });
// @ts-expect-error
await start({ tasks: [withInput] });
// @ts-expect-error
await start({ tasks: [withOutput] });
// @ts-expect-error
await testNode({ tasks: [withBoth] });

const annotated: Task<string, string>[] = [plain.handle((name) => name)];
await start({ tasks: [served, withBoth.handle((text) => text), ...annotated] });
