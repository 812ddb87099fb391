export const GROUPS = {
  speed: ["drain"],
};

export const DEFAULT_GROUPS = ["speed"];

const names = Object.values(GROUPS).flat();

export const SECTIONS = Object.fromEntries(
  await Promise.all(names.map(async (name) => [name, await import(`./${name}.mjs`)])),
);
