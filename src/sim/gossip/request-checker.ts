import type { RequestOutcome } from "../../cluster/member/types.js";
import type { SimulatedCluster, SimulatedMember } from "./simulated-cluster.js";

interface Asked {
  readonly from: SimulatedMember;
  runs: number;
  ending: RequestOutcome | undefined;
}

const TOPIC = "echo";
const TIMEOUT_MS = 3000;

/** Sends requests during a fault run, and checks what `ask` promises: one run at most, and none if it was refused. */
export class RequestChecker {
  readonly #asked: Asked[] = [];

  serve({ host }: SimulatedMember): void {
    host.handle<number>(TOPIC, (number) => {
      const asked = this.#asked[number];
      if (asked) asked.runs++;
      return number;
    });
  }

  ask(from: SimulatedMember, to: SimulatedMember): void {
    const asked: Asked = { from, runs: 0, ending: undefined };
    const number = this.#asked.push(asked) - 1;
    from.host.request(to.name, TOPIC, String(number), TIMEOUT_MS, (ending) => (asked.ending = ending));
  }

  /** Runs until every request has had time to end, and returns the promises that were broken. */
  finish(sim: SimulatedCluster): string[] {
    const isOpen = ({ from, ending }: Asked): boolean => !ending && from.process.state !== "crashed";
    sim.until(() => !this.#asked.some(isOpen), 2 * TIMEOUT_MS);
    return this.#asked.flatMap((asked, number) => {
      const { runs, ending } = asked;
      if (isOpen(asked)) return "a request never ended";
      if (runs > 1) return "a request ran twice";
      if (ending?.outcome === "refused" && runs > 0) return "a refused request ran";
      return ending?.outcome === "answered" && ending.text !== String(number) ? "a request got another's reply" : [];
    });
  }
}
