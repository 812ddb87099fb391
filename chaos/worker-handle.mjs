import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, openSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

/** How long a process gets to start, to answer or to stop. */
const PATIENCE_MS = 60_000;
const pathOf = (file) => fileURLToPath(new URL(file, import.meta.url));

/** The harness's end of one machine's worker process, through all its restarts. What it reports goes into `observed`. */
export class WorkerHandle {
  #options;
  #child;
  #exited;
  #isEnding = false;
  #questions = new Map();
  #lastQuestion = 0;

  constructor(options) {
    this.name = options.name;
    this.machine = options.machine;
    this.#options = options;
  }

  async start() {
    const { store, folder, observed } = this.#options;
    const node = [process.execPath, "--require", pathOf("skewed-clock.cjs"), pathOf("worker.mjs")];
    const [command, ...args] = [...(this.machine?.commandPrefix ?? []), ...node];
    const log = openSync(join(folder, `${this.name}.log`), "a");
    const env = { ...process.env, WATCHBILL_STORE: store };
    // Detached, so that a Ctrl-C reaches only the harness.
    const child = spawn(command, args, { env, stdio: ["ignore", log, log, "ipc"], detached: true });
    closeSync(log);
    this.#child = child;
    this.#isEnding = false;
    this.#exited = once(child, "exit").then(([code, signal]) => {
      const wasAskedFor = this.#isEnding && (code === 0 || signal === "SIGKILL");
      if (!wasAskedFor) observed.crashes.push({ worker: this.name, how: `ended with ${signal ?? code}` });
      for (const answer of this.#questions.values()) answer(undefined);
    });
    child.on("message", (message) => {
      if (message.type === "answer") this.#questions.get(message.id)(message.answer);
      if (message.type === "ran") observed.step_runs.push(message);
      if (message.type === "acknowledged") observed.acknowledged.push(message);
    });
    await this.#orKill("start", Promise.race([once(child, "message"), this.#exited]));
  }

  /** Gives `undefined` if the process ends first. */
  ask(command, argument) {
    const id = ++this.#lastQuestion;
    const answer = new Promise((resolve) => {
      this.#questions.set(id, resolve);
      this.#child.send({ id, command, argument }, (error) => error && resolve(undefined));
    });
    return this.#orKill(`answer ${command}`, answer).finally(() => this.#questions.delete(id));
  }

  signal(name) {
    this.#child.kill(name);
  }

  kill() {
    this.#isEnding = true;
    this.#child?.kill("SIGKILL");
    return this.#exited;
  }

  stop() {
    this.#isEnding = true;
    this.signal("SIGTERM");
    return this.#orKill("end after stop()", this.#exited);
  }

  /** A process that hangs counts as crashed. */
  #orKill(what, waiting) {
    const timer = setTimeout(() => {
      this.#options.observed.crashes.push({ worker: this.name, how: `did not ${what}` });
      void this.kill();
    }, PATIENCE_MS);
    return waiting.finally(() => clearTimeout(timer));
  }
}
