import { PrismaPg } from "@prisma/adapter-pg";
import type { PoolConfig } from "pg";
import { connect } from "watchbill";
import { PrismaClient } from "../generated/client";

export const makePrisma = (config: PoolConfig) => new PrismaClient({ adapter: new PrismaPg(config) });
export const prisma = makePrisma({ connectionString: process.env.DATABASE_URL });
export const jobs = connect({ store: process.env.DATABASE_URL });
