// The adapters use structural types for the few methods that they call, so no ORM is a dependency.
export { fromDrizzle } from "./drizzle.js";
export { fromKysely, kyselyIn } from "./kysely.js";
export { fromPrisma, prismaIn } from "./prisma.js";
export { fromQuery, type QueryFunction } from "./query.js";
