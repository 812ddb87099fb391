import { start } from "watchbill";
import { welcome } from "./tasks";

const node = await start({ store: process.env.DATABASE_URL, tasks: [welcome] });
for (const signal of ["SIGTERM", "SIGINT"]) process.once(signal, () => void node.stop().finally(() => process.exit()));
