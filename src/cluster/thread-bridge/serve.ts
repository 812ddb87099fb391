import type { Unsubscribe } from "../../base/emitter.js";
import { decodeValue, encodeValue } from "../../base/values.js";
import type { ClusterHost } from "../member/types.js";
import { RequestRelay } from "./request-relay.js";
import type { ClusterPort, FromRemote, Published, ToRemote, View } from "./types.js";
import type { Member } from "../types.js";

const MAX_BACKLOG_BYTES = 8 * 1024 * 1024;
const MESSAGE_OVERHEAD_BYTES = 256;

const services = new WeakMap<ClusterPort, Service>();
const stateTexts = new WeakMap<Member["state"], string>();

/** Serves `host` to the `remoteCluster` at the other end of `port`, until it leaves or another host is served there. */
export function serveCluster(host: ClusterHost, port: ClusterPort): void {
  const previous = services.get(port);
  // A port's listener cannot be removed, so register only one for each port, and forward to the current service.
  if (previous) previous.end();
  else port.onMessage((message) => services.get(port)?.receive(message as FromRemote));
  services.set(port, new Service(host, port));
}

function stateText(state: Member["state"]): string {
  const text = stateTexts.get(state) ?? encodeValue(state, "state");
  stateTexts.set(state, text);
  return text;
}

/**
 * The host's end of the bridge. It sends one update at a time and waits for `ready`. While the other thread is blocked,
 * view changes are coalesced and broadcasts queue here, up to a limit.
 */
class Service {
  readonly #host: ClusterHost;
  readonly #port: ClusterPort;
  readonly #requests: RequestRelay;
  readonly #stops: Unsubscribe[];
  readonly #subscriptions = new Map<string, Unsubscribe>();
  readonly #gaps = new Set<string>();
  #backlog: Published[] = [];
  #backlogBytes = 0;
  #isViewStale = false;
  #isAwaitingReady = false;
  #hasSteppedDown = false;
  #hasEnded = false;

  constructor(host: ClusterHost, port: ClusterPort) {
    this.#host = host;
    this.#port = port;
    this.#requests = new RequestRelay(host, (message) => this.#post(message));
    host.delegateTo({
      respond: (request, reply) =>
        this.#hasEnded
          ? reply({ outcome: "refused", text: "it is being replaced" })
          : this.#requests.respond(request, reply),
      hasSteppedDown: () => this.#hasSteppedDown,
    });
    const refresh = (): void => {
      this.#isViewStale = true;
      this.#flush();
    };
    this.#stops = [
      host.on("member", ({ name, status }) => (name === host.name && status === "left" ? this.#onLeft() : refresh())),
      host.on("state", refresh),
      host.on("refresh", refresh),
    ];
    this.#post({ type: "served", view: this.#view() });
  }

  receive(message: FromRemote): void {
    if (this.#hasEnded) return;
    switch (message.type) {
      case "ready":
        this.#isAwaitingReady = false;
        return this.#flush();
      case "stepped-down":
        this.#hasSteppedDown = true;
        return;
      case "leave":
        return void this.#host.leave();
      case "topics":
        return this.#subscribeTo(message.topics);
      case "set":
        return this.#host.set(message.key, message.value === undefined ? undefined : decodeValue(message.value));
      case "broadcast":
        return this.#host.broadcast(message.topic, decodeValue(message.value));
      default:
        return this.#requests.receive(message);
    }
  }

  end(): void {
    this.#hasEnded = true;
    for (const stop of [...this.#stops.splice(0), ...this.#subscriptions.values()]) stop();
  }

  #onLeft(): void {
    this.#isAwaitingReady = false;
    this.#flush();
    this.end();
    this.#post({ type: "ended" });
  }

  #subscribeTo(topics: readonly string[]): void {
    const wanted = new Set(topics);
    for (const [topic, stop] of this.#subscriptions) {
      if (wanted.has(topic)) continue;
      this.#subscriptions.delete(topic);
      stop();
    }
    for (const topic of wanted) {
      if (this.#subscriptions.has(topic)) continue;
      const forward = (value: unknown, { from }: { from: string }): void =>
        this.#forward({ topic, from, value: encodeValue(value, "value") });
      this.#subscriptions.set(topic, this.#host.subscribe(topic, forward, { onGap: () => this.#reportGap(topic) }));
    }
  }

  #forward(published: Published): void {
    if (this.#backlogBytes > MAX_BACKLOG_BYTES) return this.#reportGap(published.topic);
    this.#backlog.push(published);
    this.#backlogBytes += MESSAGE_OVERHEAD_BYTES + published.value.length;
    this.#flush();
  }

  #reportGap(topic: string): void {
    this.#gaps.add(topic);
    this.#flush();
  }

  #flush(): void {
    const hasUpdate = this.#isViewStale || this.#backlog.length > 0 || this.#gaps.size > 0;
    if (this.#isAwaitingReady || !hasUpdate) return;
    const view = this.#isViewStale ? this.#view() : undefined;
    const update = { type: "update", view, published: this.#backlog, gaps: [...this.#gaps] } as const;
    this.#isAwaitingReady = true;
    this.#isViewStale = false;
    this.#backlog = [];
    this.#backlogBytes = 0;
    this.#gaps.clear();
    this.#post(update);
  }

  #view(): View {
    const { name, address, size } = this.#host;
    const members = this.#host.members().map(({ state, ...rest }) => ({ ...rest, stateText: stateText(state) }));
    return { name, address, size, lease: this.#host.leaderLease(), members };
  }

  #post(message: ToRemote): void {
    this.#port.post(message);
  }
}
