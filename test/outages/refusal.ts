import { start } from "watchbill";

/** What `start()` throws, if anything. Poll it: on a busy machine a first connection can time out, which is no refusal. */
export const refusalOf = (store: string) =>
  start({ store, logger: false }).then(
    (node) => node.stop(),
    (error) => error,
  );
