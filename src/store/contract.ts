// The store's interfaces, which are all that other folders may use. Values are encoded text. Times are by the store's clock,
// in milliseconds since 1970.
//
// Every method is safe to repeat: after `STORE_UNAVAILABLE` it may or may not have committed. A method may take several
// transactions, and leaves the store valid after each. It publishes its own hints.

export * from "./contract/activity.js";
export * from "./contract/admin.js";
export * from "./contract/enqueue.js";
export * from "./contract/leases.js";
export * from "./contract/messages.js";
export * from "./contract/monitoring.js";
export * from "./contract/queue.js";
export * from "./contract/schedules.js";
export * from "./contract/space.js";
export * from "./contract/streams.js";
export * from "./contract/tasks.js";
