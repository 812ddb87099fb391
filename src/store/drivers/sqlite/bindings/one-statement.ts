const QUOTED_OR_COMMENT = /'[^']*'|"[^"]*"|`[^`]*`|\[[^\]]*\]|--.*|\/\*[\s\S]*?\*\//g;
const TRIGGER = /^\s*create\s+(temp(orary)?\s+)?trigger\b/i;

/** node:sqlite and bun:sqlite would run the first of several statements, and drop the others without an error. */
export function refuseSeveralStatements(sql: string): void {
  const code = sql.replace(QUOTED_OR_COMMENT, " ");
  // The semicolons before a trigger's `end` belong to its body.
  if ((TRIGGER.test(code) ? /;\s*end\s*;[\s;]*[^\s;]/i : /;[\s;]*[^\s;]/).test(code))
    throw new RangeError("The SQL contains more than one statement. Send each by itself.");
}
