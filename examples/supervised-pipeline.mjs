// A supervised pipeline: source -> squarer -> sink. The squarer crashes once and hangs once, and no number is lost.
import assert from "node:assert/strict";
import { EventEmitter, on, once } from "node:events";
import { supervisor } from "watchbill/supervision";

const COUNT = 10;
const faults = new Map([
  [4, "crash"],
  [7, "hang"],
]);
const squares = [];
const bus = new EventEmitter();

async function sink({ signal }) {
  for await (const [{ number, square }] of on(bus, "squared", { signal })) {
    squares[number] = square;
    bus.emit("stored");
  }
}

// It resumes after the last stored number, so a restart sends again what the squarer lost.
async function source({ signal }) {
  for (let number = squares.length; number < COUNT; number++) {
    pipeline.send("squarer", { number, fault: faults.get(number) });
    faults.delete(number);
    await once(bus, "stored", { signal });
  }
  bus.emit("finished");
}

// Each stage is listed after the one that it feeds. Rest-for-one then restarts a stage with all that feed it.
const pipeline = supervisor({
  strategy: "rest-for-one",
  children: [
    { id: "sink", run: sink },
    {
      id: "squarer",
      process: new URL("./supervised-pipeline/squarer.mjs", import.meta.url),
      waitForReady: true,
      heartbeat: { timeout: "2s" },
    },
    { id: "source", run: source, restart: "transient" },
  ],
});

const exits = [];
pipeline.on("message", ({ message }) => bus.emit("squared", message));
pipeline.on("ready", ({ id }) => console.log(`${id}: ready`));
pipeline.on("exit", ({ id, reason }) => {
  console.log(`${id}: ${reason}`);
  if (id === "squarer") exits.push(reason);
});

const finished = once(bus, "finished");
await pipeline.start();
await Promise.race([finished, pipeline.done]);
await pipeline.stop();

console.log(squares.join(" "));
assert.deepEqual(squares, [0, 1, 4, 9, 16, 25, 36, 49, 64, 81]);
assert.deepEqual(exits, ["crashed", "hung", "stopped"]);
