// Preloaded into every thread of a worker. Linux has no namespace for the wall clock, so `Date` is shifted instead.
const { getEnvironmentData, setEnvironmentData } = require("node:worker_threads");

const skewMs = getEnvironmentData("skew") ?? new Int32Array(new SharedArrayBuffer(4));
setEnvironmentData("skew", skewMs);

const trueNow = Date.now;
Date.now = () => trueNow() + skewMs[0];
globalThis.Date = new Proxy(Date, {
  construct: (target, args, newTarget) => Reflect.construct(target, args.length > 0 ? args : [Date.now()], newTarget),
});

exports.skewClock = (ms) => Atomics.store(skewMs, 0, ms);
