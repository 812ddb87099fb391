/**
 * Recognises patterns that were written for another scheduler and would tick at other times here.
 * Gives the reason with the form to use instead, or `undefined` for a pattern that has one meaning.
 */
export function findDialectMismatch(pattern: string): { reason: string; remedy: string } | undefined {
  const fields = pattern.split(/\s+/);
  // EventBridge has six fields that end with the year, and requires a `?` in one of its two day fields.
  if (pattern.startsWith("cron(") || (fields.length === 6 && (fields[2] === "?" || fields[4] === "?"))) {
    return {
      reason: "is in AWS EventBridge's form, whose sixth field is the year",
      remedy: 'Give only its first five fields, with weekdays by name, as in "0 9 * * MON-FRI".',
    };
  }
  if (fields.length === 7) {
    return {
      reason: "has seven fields, and there is no field for the year",
      remedy: "Leave the year out, and give weekdays by name. To run a task once, enqueue it with `at`.",
    };
  }
  const [day = "", , weekday = ""] = fields.slice(-3);
  if (fields.length === 6 && day === "?" && /(^|[,+-])\d/.test(weekday)) {
    return {
      reason: "is in Quartz's form, where weekday 1 is Sunday. Here it is Monday",
      remedy: 'Give the weekdays by name, as in "0 0 9 ? * MON-FRI".',
    };
  }
  // Vixie cron takes any day field that begins with `*` as unrestricted when it chooses between AND and OR.
  const restrictsBoth = ![day, weekday].some((field) => field === "*" || field === "?");
  if (restrictsBoth && !weekday.startsWith("+") && (day.startsWith("*/") || weekday.startsWith("*/"))) {
    return {
      reason: "needs both of its day fields to match in a crontab, but only one of them elsewhere",
      remedy: 'For both, put `+` before the weekday. For either, write the step with a range, as in "1-31/2".',
    };
  }
  return undefined;
}
