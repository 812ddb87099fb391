export type { Clock } from "../base/clock.js";
export type { Duration } from "../base/duration.js";
export { WatchbillError } from "../base/errors.js";
export type { Backoff } from "./backoff.js";
export { type Bulkhead, type BulkheadEvents, type BulkheadOptions, bulkhead } from "./bulkhead.js";
export {
  type BreakerState,
  type CircuitBreaker,
  type CircuitBreakerEvents,
  type CircuitBreakerOptions,
  circuitBreaker,
} from "./circuit-breaker.js";
export { type AnsweringPolicy, compose } from "./compose.js";
export {
  type Degradation,
  type DegradationEvents,
  type DegradationOptions,
  type DegradationSignal,
  degradation,
  type Feature,
  isAtLeast,
  type Level,
} from "./degradation.js";
export {
  type Answer,
  type Fallback,
  type FallbackEvents,
  type FallbackOptions,
  fallback,
  type Rung,
} from "./fallback.js";
export type { Call, Policy } from "./policy.js";
export { type Attempt, type Retry, type RetryBudget, type RetryEvents, type RetryOptions, retry } from "./retry.js";
export { type Timeout, type TimeoutEvents, timeout } from "./timeout.js";
export type { FailureRate } from "./trip-rules.js";
