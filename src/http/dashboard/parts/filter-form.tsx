import type { RefObject } from "preact";
import { type Params, toQuery } from "../api.js";

export interface Field {
  readonly name: string;
  readonly label: string;
  readonly placeholder?: string;
  readonly suggestions?: readonly string[];
  /** Its value in the route is in ms since 1970. */
  readonly isTime?: boolean;
}

interface FilterFormProps {
  readonly fields: readonly Field[];
  readonly values: Params;
  readonly onApply: (values: Params) => void;
  readonly formRef?: RefObject<HTMLFormElement | null>;
}

/** What the boxes show at this moment, applied or not. Undefined if a time is only half typed, which the form then says. */
export function valuesOf(form: HTMLFormElement): Params | undefined {
  if (!form.reportValidity()) return undefined;
  const entries = [...form.querySelectorAll("input")].map(({ name, type, value }) => {
    if (value === "") return [name, undefined];
    return [name, type === "datetime-local" ? String(new Date(value).getTime()) : value];
  });
  return Object.fromEntries(entries);
}

function toLocalTime(text: string | undefined): string | undefined {
  const at = new Date(Number(text));
  if (Number.isNaN(at.getTime())) return undefined;
  return new Date(at.getTime() - 60_000 * at.getTimezoneOffset()).toISOString().slice(0, 19);
}

/** The inputs are uncontrolled, because otherwise each refresh would overwrite what is being typed. */
export function FilterForm({ fields, values, onApply, formRef }: FilterFormProps) {
  function apply(event: Event): void {
    event.preventDefault();
    const typed = valuesOf(event.currentTarget as HTMLFormElement);
    if (typed) onApply(typed);
  }
  /** Emptying a box, as with its ✕, or picking a suggestion takes effect at once. Typing waits for Enter. */
  function onInput(event: InputEvent): void {
    const { name, value, validity } = event.target as HTMLInputElement;
    const isCleared = value === "" && values[name] !== undefined && !validity.badInput;
    const isPicked = value !== "" && event.inputType === "insertReplacementText";
    if (isCleared || isPicked) apply(event);
  }
  return (
    <form role="search" class="filters" ref={formRef} onSubmit={apply} onInput={onInput}>
      {fields.map(({ name, label, placeholder, suggestions, isTime }) => (
        <label key={name} class={isTime ? "time" : undefined}>
          {label}
          <input
            ref={showValue(toQuery(values), isTime ? toLocalTime(values[name]) : values[name])}
            name={name}
            type={(isTime ? "datetime-local" : "search") as "search"}
            step={isTime ? 1 : undefined}
            placeholder={placeholder}
            list={suggestions && `${name}-suggestions`}
            autocomplete="off"
          />
          {suggestions && (
            <datalist id={`${name}-suggestions`}>
              {suggestions.map((suggestion) => (
                <option value={suggestion} />
              ))}
            </datalist>
          )}
        </label>
      ))}
      <button type="submit">Search</button>
    </form>
  );
}

/** Sets a box each time the route's filter changes, so that it never shows a condition that does not apply. */
function showValue(route: string, value = "") {
  return (input: HTMLInputElement | null): void => {
    if (!input || input.dataset.route === route) return;
    input.dataset.route = route;
    input.value = value;
  };
}
