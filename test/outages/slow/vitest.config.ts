import { defineConfig } from "vitest/config";
import base from "../../../vitest.config.js";

// Each of these tests starts servers of its own, and they are too slow for `npm test`.
export default defineConfig({
  test: {
    ...base.test,
    include: ["test/outages/slow/*.slow.ts"],
    globalSetup: [],
    maxWorkers: 1,
    testTimeout: 180_000,
  },
});
