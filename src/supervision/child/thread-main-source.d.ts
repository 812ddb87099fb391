// scripts/embed-threads.mjs writes the module itself.

/** thread-main.ts with all that it imports, as the text of one ES module. */
export const SOURCE: string;
