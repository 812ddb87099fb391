export const range = (count, from = 0) => Array.from({ length: count }, (_, index) => from + index);

export const sum = (values) => values.reduce((total, value) => total + value, 0);

/** By nearest rank. */
export const percentile = (values, share) => values.toSorted((a, b) => a - b)[Math.ceil(values.length * share) - 1];

export function median(values) {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

/** Every way to pick one value for each label. */
export function combinations(choices) {
  return Object.entries(choices).reduce(
    (partial, [label, values]) => partial.flatMap((labels) => values.map((value) => ({ ...labels, [label]: value }))),
    [{}],
  );
}

export const formatNumber = (value) =>
  value.toLocaleString("en-US", value < 100 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 0 });
