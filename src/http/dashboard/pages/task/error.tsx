import type { ErrorView } from "../../../api/types.js";

const chainOf = (error: ErrorView | undefined): ErrorView[] => (error ? [error, ...chainOf(error.cause)] : []);

function describe({ name, message, code, fields }: ErrorView): string {
  const facts = code === undefined ? fields : [["code", code], ...fields];
  return [`${name}: ${message}`, ...facts.map((fact) => `  ${fact.join(": ")}`)].join("\n");
}

/** An error and its causes, each with its code and fields. The stacks are folded away, because they are long. */
export function ErrorDetails({ error }: { error: ErrorView }) {
  const chain = chainOf(error);
  const stacks = chain.flatMap(({ stack }) => stack ?? []);
  return (
    <>
      <pre tabindex={0}>{chain.map(describe).join("\n\nCaused by ")}</pre>
      {stacks.length > 0 && (
        <details class="stack-trace">
          <summary>Stack trace</summary>
          <pre tabindex={0}>{stacks.join("\n\nCaused by ")}</pre>
        </details>
      )}
    </>
  );
}
