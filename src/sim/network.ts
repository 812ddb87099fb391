import assert from "node:assert/strict";
import type { Cancel, Clock } from "../base/clock.js";
import { WatchbillError } from "../base/errors.js";
import type { Random } from "../base/random.js";
import { formatAddress, parseAddress } from "../cluster/address.js";
import type { CloseReason, Endpoint, Link, ListenOptions, Network, Receiver } from "../cluster/transport/types.js";
import type { Datagram, Envelope } from "../cluster/protocols/envelope.js";
import { emptyTraffic } from "../cluster/transport/traffic.js";

export interface Conditions {
  /** The chance that a packet is lost. As in TCP, a lost frame is retransmitted and delays the frames behind it. */
  readonly loss: number;
  /** The chance that a datagram arrives twice. */
  readonly duplication: number;
  /** The one-way delay. Datagrams with different delays can arrive out of order. */
  readonly delayMs: (from: string, to: string) => number;
  /** Returns true for datagrams to drop, as a firewall would. */
  readonly blocks: (datagram: Datagram, from: string, to: string) => boolean;
}

export interface ProcessOptions {
  /** How fast the process's clock runs: at 1.01 it gains one second in a hundred. */
  readonly clockRate?: number;
  /** How far ahead the process's wall clock is. */
  readonly wallSkewMs?: number;
  /** The process's base rank in an election, from 0 to 1. */
  readonly strength?: number;
}

const RETRANSMIT_MS = 200;
const FIRST_FREE_PORT = 32_768;

/** A simulated IP network on one simulated clock. Messages are passed as objects, without encoding or encryption. */
export class SimulatedNetwork {
  conditions: Conditions;
  /** Called with every datagram and frame that is sent. */
  onSend: ((envelope: Envelope) => void) | undefined;
  /** The simulated DNS: IP addresses by host name. */
  readonly dns = new Map<string, readonly string[]>();
  readonly clock: Clock;
  readonly #random: Random;
  readonly #endpoints = new Map<string, SimulatedEndpoint>();
  readonly #cuts = new Map<string, Set<string>>();
  #onHeal: (() => void)[] = [];
  #portsAssigned = 0;

  constructor(clock: Clock, random: Random, conditions: Partial<Conditions> = {}) {
    this.clock = clock;
    this.#random = random;
    this.conditions = {
      loss: 0,
      duplication: 0,
      delayMs: () => 0.2 + random() * 0.6,
      blocks: () => false,
      ...conditions,
    };
  }

  /** Creates a process on the machine at `ip`. Pass it to `hostCluster` as `network`, and its clock as `clock`. */
  spawn(ip: string, options: ProcessOptions = {}): SimulatedProcess {
    return new SimulatedProcess(this, ip, options);
  }

  /** Drops everything from one IP address to another, in that direction only. */
  cut(from: string, to: string): void {
    this.#cuts.set(from, (this.#cuts.get(from) ?? new Set<string>()).add(to));
  }

  /** Drops all traffic between the given groups of IP addresses, in both directions. */
  partition(...sides: (readonly string[])[]): void {
    for (const side of sides) {
      const others = sides.filter((other) => other !== side).flat();
      for (const from of side) for (const to of others) this.cut(from, to);
    }
  }

  /** Removes every cut. Frames that were blocked now arrive, but blocked datagrams stay lost. */
  heal(): void {
    this.#cuts.clear();
    const waiting = this.#onHeal;
    this.#onHeal = [];
    for (const resume of waiting) this.clock.after(this.#random() * RETRANSMIT_MS, resume);
  }

  /** @internal */
  bind(ip: string, port: number, create: (address: string) => SimulatedEndpoint): SimulatedEndpoint {
    const address = formatAddress({
      host: ip,
      port: port || FIRST_FREE_PORT + (this.#portsAssigned++ % FIRST_FREE_PORT),
    });
    if (this.#endpoints.has(address)) {
      throw new WatchbillError("ADDRESS_UNAVAILABLE", { message: `${address} is in use.`, remedy: "Use port 0." });
    }
    const endpoint = create(address);
    this.#endpoints.set(address, endpoint);
    return endpoint;
  }

  /** @internal */
  unbind(address: string): void {
    this.#endpoints.delete(address);
  }

  /** @internal */
  listenerAt(address: string): SimulatedEndpoint | undefined {
    return this.#endpoints.get(address);
  }

  /** @internal */
  carryDatagram(from: SimulatedEndpoint, address: string, datagram: Datagram): void {
    const to = this.#endpoints.get(address);
    if (!to) return;
    const { loss, duplication, delayMs, blocks } = this.conditions;
    const [fromIp, toIp] = [from.process.ip, to.process.ip];
    if (this.#isCut(fromIp, toIp) || this.#random() < loss || blocks(datagram, fromIp, toIp)) return;
    const arrive = (): void => to.receive(from, datagram);
    this.clock.after(delayMs(fromIp, toIp), arrive);
    if (this.#random() < duplication) this.clock.after(2 * delayMs(fromIp, toIp), arrive);
  }

  /**
   * @internal Calls `arrive` when a TCP segment would arrive, after any retransmissions and after any cut has healed.
   */
  carrySegment(from: string, to: string, arrive: () => void): void {
    if (this.#isCut(from, to)) return void this.#onHeal.push(() => this.carrySegment(from, to, arrive));
    const { loss, delayMs } = this.conditions;
    let lateMs = 0;
    while (this.#random() < loss && lateMs < 120_000) lateMs = 2 * lateMs + RETRANSMIT_MS;
    this.clock.after(lateMs + delayMs(from, to), arrive);
  }

  #isCut(from: string, to: string): boolean {
    return this.#cuts.get(from)?.has(to) ?? false;
  }
}

export class SimulatedProcess implements Network {
  readonly ip: string;
  /** The process's own clock. It runs at `clockRate`. Its timers wait during a pause, and never fire after a crash. */
  readonly clock: Clock;
  readonly strength: number;
  /** @internal */
  readonly network: SimulatedNetwork;
  readonly #endpoints: SimulatedEndpoint[] = [];
  #state: "running" | "paused" | "crashed" = "running";
  readonly #overdue: (() => void)[] = [];
  readonly #unread: (() => void)[] = [];

  constructor(
    network: SimulatedNetwork,
    ip: string,
    { clockRate = 1, wallSkewMs = 0, strength = 0.5 }: ProcessOptions,
  ) {
    this.network = network;
    this.ip = ip;
    this.strength = strength;
    const after = (delayMs: number, callback: () => void): Cancel => {
      let isCancelled = false;
      const fire = (): void => {
        if (isCancelled) return;
        if (this.#state === "running") callback();
        else if (this.#state === "paused") this.#overdue.push(fire);
      };
      // Without a minimum delay, rounding could make a timer fire slightly early and be set again for ever.
      network.clock.after(Math.max(delayMs / clockRate, 1e-6), fire);
      return () => {
        isCancelled = true;
      };
    };
    const now = (): number => network.clock.now() * clockRate;
    this.clock = {
      now,
      after,
      wallNow: () => network.clock.wallNow() + wallSkewMs,
      defer: (callback) => void after(0, callback),
    };
  }

  get state(): "running" | "paused" | "crashed" {
    return this.#state;
  }

  async listen(options: ListenOptions, receiver: Receiver): Promise<Endpoint> {
    const port = parseAddress(options.bind ?? "")?.port ?? 0;
    const endpoint = this.network.bind(this.ip, port, (bound) => new SimulatedEndpoint(this, bound, options, receiver));
    this.#endpoints.push(endpoint);
    return endpoint;
  }

  /** Like SIGSTOP: its links stay open, and new ones are accepted but never answered. */
  pause(): void {
    if (this.#state === "running") this.#state = "paused";
  }

  /** Like SIGCONT. As in Node.js, overdue timers fire before sockets are read. */
  resume(): void {
    if (this.#state !== "paused") return;
    this.#state = "running";
    for (const action of [...this.#overdue.splice(0), ...this.#unread.splice(0)]) action();
  }

  /**
   * Like SIGKILL: its links close and new connections are refused. To simulate losing the machine, also cut its
   * traffic.
   */
  crash(): void {
    this.#state = "crashed";
    for (const endpoint of this.#endpoints.splice(0)) void endpoint.close();
  }

  /** @internal */
  read(action: () => void): void {
    if (this.#state === "running") action();
    else if (this.#state === "paused") this.#unread.push(() => this.read(action));
  }
}

/** @internal */
class SimulatedEndpoint implements Endpoint {
  readonly address: string;
  readonly addressReason = "a simulated address";
  readonly strength: number;
  readonly traffic = emptyTraffic();
  readonly process: SimulatedProcess;
  readonly receiver: Receiver;
  readonly links = new Set<SimulatedLink>();
  readonly #bound: string;
  readonly #secrets: readonly string[];
  #isOpen = true;

  constructor(process: SimulatedProcess, bound: string, { advertise, secrets }: ListenOptions, receiver: Receiver) {
    const advertised = parseAddress(advertise ?? bound);
    const port = advertised?.port || (parseAddress(bound)?.port ?? 0);
    this.address = formatAddress({ host: advertised?.host ?? process.ip, port });
    this.strength = process.strength;
    this.process = process;
    this.receiver = receiver;
    this.#bound = bound;
    this.#secrets = secrets;
  }

  send(address: string, datagram: Datagram): void {
    if (!this.#isOpen) return;
    this.traffic.sentMessages++;
    this.process.network.onSend?.(datagram.envelope);
    this.process.network.carryDatagram(this, address, datagram);
  }

  receive(from: SimulatedEndpoint, datagram: Datagram): void {
    this.process.read(() => {
      if (this.#isOpen && this.tryDecrypt(from)) this.receiver.datagram(datagram);
    });
  }

  /** Returns whether this endpoint has the sender's secret, and counts the message as received or as foreign. */
  tryDecrypt(from: SimulatedEndpoint): boolean {
    const [secret] = from.#secrets;
    assert(secret !== undefined, "There is at least one secret.");
    const canRead = this.#secrets.includes(secret);
    if (canRead) this.traffic.receivedMessages++;
    else this.traffic.dropped.foreign++;
    return canRead;
  }

  connect(address: string): Link {
    const { network, ip } = this.process;
    const remoteIp = parseAddress(address)?.host ?? "";
    const local = new SimulatedLink(this, remoteIp);
    if (!this.#isOpen) return local;
    const roundTrip = (then: () => void): void =>
      network.carrySegment(ip, remoteIp, () => network.carrySegment(remoteIp, ip, then));
    roundTrip(() => {
      const listener = network.listenerAt(address);
      if (listener) local.connectTo(new SimulatedLink(listener, ip));
      else local.end("refused");
    });
    return local;
  }

  async resolve(seed: string): Promise<string[]> {
    const { host = "", port = 0 } = parseAddress(seed) ?? {};
    return this.process.network.dns.get(host)?.map((ip) => formatAddress({ host: ip, port })) ?? [];
  }

  async close(): Promise<void> {
    if (!this.#isOpen) return;
    this.#isOpen = false;
    this.process.network.unbind(this.#bound);
    for (const link of this.links) link.close();
  }
}

class SimulatedLink implements Link {
  readonly isCongested = false;
  readonly #endpoint: SimulatedEndpoint;
  readonly #remoteIp: string;
  #remote: SimulatedLink | undefined;
  /** Frames in flight, in order. Each arriving segment delivers the oldest, so retransmissions never reorder frames. */
  readonly #inFlight: (Envelope | "end")[] = [];
  #isOpen = true;

  constructor(endpoint: SimulatedEndpoint, remoteIp: string) {
    this.#endpoint = endpoint;
    this.#remoteIp = remoteIp;
    endpoint.links.add(this);
  }

  connectTo(remote: SimulatedLink): void {
    if (!this.#isOpen) return remote.close();
    [this.#remote, remote.#remote] = [remote, this];
    remote.#endpoint.process.read(() => remote.#isOpen && remote.#endpoint.receiver.accepted(remote));
    for (const _ of this.#inFlight) this.#carry();
  }

  send(envelope: Envelope): void {
    if (!this.#isOpen) return;
    this.#endpoint.traffic.sentMessages++;
    this.#endpoint.process.network.onSend?.(envelope);
    this.#inFlight.push(envelope);
    this.#carry();
  }

  close(): void {
    if (!this.#isOpen) return;
    this.#isOpen = false;
    this.#endpoint.links.delete(this);
    this.#inFlight.push("end");
    this.#carry();
  }

  end(reason: CloseReason): void {
    this.#endpoint.process.read(() => {
      if (!this.#isOpen) return;
      this.close();
      this.#endpoint.receiver.closed(this, reason);
    });
  }

  #carry(): void {
    const { network, ip } = this.#endpoint.process;
    if (this.#remote) network.carrySegment(ip, this.#remoteIp, this.#arrive);
  }

  readonly #arrive = (): void => {
    const remote = this.#remote;
    const item = this.#inFlight.shift();
    assert(remote && item, "A segment is sent for each frame in flight, and only once the link is connected.");
    if (item === "end") return remote.end("broken");
    remote.#endpoint.process.read(() => {
      if (!remote.#isOpen) return;
      if (remote.#endpoint.tryDecrypt(this.#endpoint)) remote.#endpoint.receiver.frame(remote, item);
      else remote.end("foreign");
    });
  };
}
