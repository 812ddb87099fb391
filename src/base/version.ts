/** The package's version. It is spelt out, because a bundle has no package.json to read; a test keeps the two equal. */
export const VERSION = "0.2.0";
