/** An ES module that is given as text, so that a thread can load it where the package's files are not deployed. */
export class InlineModule extends URL {
  constructor(source: string) {
    super(`data:text/javascript,${encodeURIComponent(source)}`);
  }
}
