import { invalidOption, label } from "../base/options.js";
import { MAX_TAGS } from "../store/contract.js";

/** Checks a list of tags, and returns it without duplicates. */
export function checkTags(option: string, value: unknown): string[] {
  const tags = Array.isArray(value) ? [...new Set(value)] : undefined;
  if (!tags || tags.length > MAX_TAGS) throw invalidOption(option, value, `an array of up to ${MAX_TAGS} strings`);
  return tags.map((tag, index) => label(`${option}[${index}]`, tag));
}
