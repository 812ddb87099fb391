// Compiled, never run: the recipes of docs/orm.md, against the real libraries' types.
import { PrismaPg } from "@prisma/adapter-pg";
import type { Knex } from "knex";
import type { PoolConfig } from "pg";
import type { Sql } from "postgres";
import type { DataSource } from "typeorm";
import { expectTypeOf } from "vitest";
import { connect, type EnqueueOptions, task } from "watchbill";
import { fromPrisma, fromQuery, prismaIn } from "watchbill/orm";
import { PrismaClient } from "./generated/postgresql/client.js";

const enqueue = (tx: EnqueueOptions["tx"]) => connect().enqueue("welcome", 1, { tx });

const makePrisma = (config: PoolConfig) => new PrismaClient({ adapter: new PrismaPg(config) });
const prisma = makePrisma({});
await prisma.$transaction((tx) => enqueue(fromPrisma(tx)));
await prisma.$extends({}).$transaction((tx) => enqueue(fromPrisma(tx)));
// @ts-expect-error It needs `fromPrisma`.
await prisma.$transaction((tx) => enqueue(tx));
// @ts-expect-error The client itself is no transaction.
fromPrisma(prisma);
task("read", (_, run) =>
  run.transaction("read", async (tx) => {
    const db = await prismaIn(makePrisma, tx);
    expectTypeOf(await db.user.findMany()).toEqualTypeOf<{ name: string }[]>();
    const extended = await prismaIn((config) => makePrisma(config).$extends({}), tx);
    expectTypeOf(await extended.user.count()).toEqualTypeOf<number>();
    await enqueue(fromPrisma(db));
    await enqueue(tx.client);
  }),
);

declare const postgres: Sql;
await postgres.begin((tx) => enqueue(fromQuery((sql, values) => tx.unsafe(sql, values))));
// @ts-expect-error It needs `fromQuery`.
await postgres.begin((tx) => enqueue(tx));

declare const knex: Knex;
await knex.transaction(async (trx) => enqueue(await trx.client.acquireConnection()));
// @ts-expect-error It needs its connection.
await knex.transaction((trx) => enqueue(trx));

declare const source: DataSource;
await source.transaction(async (manager) => enqueue(await manager.queryRunner!.connect()));
// @ts-expect-error It needs its connection.
await source.transaction((manager) => enqueue(manager));
