import { fork } from "node:child_process";
import { once } from "node:events";
import { within } from "./time.mjs";

const CALL_LIMIT_MS = 300_000;
const OUTPUT_KEPT = 4000;

/** A fresh process, in which the exports of a module under processes/ can be called. */
export class Child {
  #process;
  #name;
  #exited;
  #output = "";
  #calls = new Map();
  #lastId = 0;

  constructor(name, execArgv = []) {
    this.#name = name;
    this.#process = fork(new URL("child-main.mjs", import.meta.url), [name], { execArgv, silent: true });
    this.#exited = once(this.#process, "exit");
    for (const stream of [this.#process.stdout, this.#process.stderr]) {
      stream.on("data", (text) => (this.#output = (this.#output + text).slice(-OUTPUT_KEPT)));
    }
    this.#process.on("message", ({ id, ...reply }) => this.#calls.get(id)(reply));
    this.#process.on("close", (code, signal) => {
      for (const answer of this.#calls.values()) answer({ error: `It ended with ${signal ?? code}.` });
    });
  }

  async call(method, ...args) {
    const id = ++this.#lastId;
    const answered = new Promise((resolve) => this.#calls.set(id, resolve));
    this.#process.send({ id, method, args }, (error) => error && this.#calls.get(id)({ error: error.message }));
    const { value, error } = (await within(CALL_LIMIT_MS, answered)) ?? { error: "It gave no answer." };
    if (error) throw new Error(`The ${this.#name} failed in ${method}(). ${error}\n${this.#output}`);
    return value;
  }

  signal(name) {
    this.#process.kill(name);
  }

  /** Lets it exit by itself, so that it can write its profile. */
  async exit() {
    if (this.#process.connected) this.#process.disconnect();
    await within(5000, this.#exited);
  }

  async kill() {
    this.signal("SIGKILL");
    await this.#exited;
  }
}
