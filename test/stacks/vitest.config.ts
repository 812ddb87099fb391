import { createRequire } from "node:module";
import { defineConfig } from "vitest/config";
import base from "../../vitest.config.js";

// This folder is a package of its own, so "watchbill" does not resolve here by itself.
const { resolve } = createRequire(new URL("../../package.json", import.meta.url));
const alias = { "watchbill/orm": resolve("watchbill/orm"), "watchbill/testing": resolve("watchbill/testing") };

export default defineConfig({
  oxc: base.oxc,
  resolve: { alias: { ...alias, watchbill: resolve("watchbill") } },
  test: { ...base.test, include: ["test/stacks/*.orm.ts"] },
});
