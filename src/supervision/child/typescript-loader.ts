// Importing this lets a child import TypeScript. A loader that the supervisor runs under does not carry over to its
// children. This is a file of its own because a thread starts from a `data:` URL, which cannot resolve a package's name.
import { register as registerCommonJs } from "tsx/cjs/api";
import { register as registerEsm } from "tsx/esm/api";

registerCommonJs();
registerEsm();
