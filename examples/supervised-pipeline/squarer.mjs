// The middle stage of ../supervised-pipeline.mjs. It runs as a process, so it can be killed when it hangs.
export default function squarer({ signal, ready, send, onMessage }) {
  return new Promise((resolve) => {
    onMessage(({ number, fault }) => {
      if (fault === "crash") process.exit(1);
      else if (fault === "hang") for (;;);
      else send({ number, square: number ** 2 });
    });
    signal.addEventListener("abort", resolve);
    ready();
  });
}
