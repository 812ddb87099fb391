import type { DriverConnection } from "../store/driver-connection.js";

/**
 * Augment this to type `run.context` and `tx.client`:
 * `declare module "watchbill" { interface Register { context: Services; client: pg.ClientBase } }`
 */
export interface Register {}

export type Context = Register extends { context: infer Registered } ? Registered : unknown;
export type DriverClient = Register extends { client: infer Registered } ? Registered : DriverConnection;
