// Each ORM is described by the little that is used of it, so none is a dependency.
export { fromDrizzle } from "./drizzle.js";
export { fromKysely, kyselyIn } from "./kysely.js";
