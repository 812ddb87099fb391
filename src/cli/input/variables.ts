import { readFileSync } from "node:fs";
import dotenv from "dotenv";
import { decodeText } from "./file.js";

/** Node 20's own `util.parseEnv` silently loses a variable that follows an indented comment or a line of spaces. */
export const readVariables = (file: string): Record<string, string> =>
  dotenv.parse(decodeText(file, readFileSync(file)));
