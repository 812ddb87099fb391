// scripts/embed-threads.mjs writes the module itself.

/** entry.ts with all that it imports, `pg` included, as the text of one CommonJS module. */
export const SOURCE: string;
