// `dashboard/build.mjs` writes the module itself. The app is a string in it, so it survives any bundler.

/** The whole app as one HTML document. */
export const PAGE: string;
/** Lets the page run its own script and style, and reach its own origin, and nothing else. */
export const CONTENT_SECURITY_POLICY: string;
