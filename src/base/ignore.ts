/** For a result or an error that has been dealt with elsewhere, or that nobody needs. */
export function ignore(): void {}
