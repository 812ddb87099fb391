import { onAbort } from "../../base/abort.js";
import type { Cancel, Clock } from "../../base/clock.js";
import { deferred } from "../../base/deferred.js";
import { positiveMs } from "../../base/duration.js";
import { EarliestTimer } from "../../base/earliest-timer.js";
import { Emitter, type Unsubscribe } from "../../base/emitter.js";
import { WatchbillError } from "../../base/errors.js";
import { callable, checkOptions, invalidOption, label, wholeNumber } from "../../base/options.js";
import { decodeValue, encodeValue } from "../../base/values.js";
import { MAX_BROADCAST_BYTES } from "../protocols/limits.js";
import type {
  AskOptions,
  Cluster,
  ClusterOptions,
  LeaderContext,
  Member,
  RequestHandler,
  SubscribeOptions,
  Subscriber,
} from "../types.js";
import { answerOf, Handlers } from "./handlers.js";
import { LeaderWork } from "./leader-work.js";
import { checkWritable } from "./names.js";
import { Ownership } from "./ownership.js";
import { setEncoded } from "./state.js";
import type { HostEvents, LeaderLease, RequestOutcome } from "./types.js";

const ASK_TIMEOUT_MS = 5000;

/** Whether a member owns keys. A suspect keeps its keys, since most suspicions are refuted. */
export const ownsKeys = (member: Member | undefined): boolean =>
  member !== undefined && member.voter && (member.status === "alive" || member.status === "suspect");

interface Message {
  readonly from: string;
  readonly value: string;
}

/**
 * The part of `Cluster` that is the same whether the protocols run in this thread or in another: argument checks,
 * subscriptions, handlers, key ownership and leadership events.
 */
export abstract class BaseCluster implements Cluster<HostEvents> {
  protected readonly events: Emitter<HostEvents>;
  /** This member's own state, with encoded values. */
  protected readonly ownState = new Map<string, string>();
  protected readonly ownership = new Ownership();
  protected readonly handlers = new Handlers();
  protected readonly leaderWork: LeaderWork;
  readonly #clock: Clock;
  readonly #mayWriteReserved: boolean;
  readonly #messages: Emitter<Record<string, Message>>;
  readonly #gaps: Emitter<Record<string, void>>;
  readonly #topics = new Map<string, number>();
  /**
   * Fires when the leader lease expires. A renewal does not reset it: it fires early, and is set again for the new
   * expiry.
   */
  readonly #expiryTimer: EarliestTimer;
  /** The lease as it was last reported to listeners. */
  #reportedLease: LeaderLease | undefined;

  constructor(clock: Clock, mayWriteReserved: boolean, onListenerError: (error: unknown) => void) {
    this.#clock = clock;
    this.#mayWriteReserved = mayWriteReserved;
    this.events = new Emitter(onListenerError);
    this.#messages = new Emitter(onListenerError);
    this.#gaps = new Emitter(onListenerError);
    this.leaderWork = new LeaderWork(clock, onListenerError);
    this.#expiryTimer = new EarliestTimer(clock, () => this.checkLeaderLease());
  }

  abstract readonly name: string;
  abstract readonly address: string;
  abstract readonly size: ClusterOptions["size"];
  abstract members(): Member[];
  abstract leave(): Promise<void>;
  /** The latest leader lease, which may have expired. */
  abstract leaderLease(): LeaderLease | undefined;
  abstract request(
    to: string,
    topic: string,
    value: string,
    timeoutMs: number,
    settle: (outcome: RequestOutcome) => void,
  ): Cancel;
  protected abstract member(name: string): Member | undefined;
  protected abstract write(key: string, value: string | undefined): void;
  protected abstract publish(topic: string, value: string): void;
  protected topicsChanged(): void {}

  protected get topics(): string[] {
    return [...this.#topics.keys()];
  }

  set(key: string, value: unknown): void {
    checkWritable("key", key, this.#mayWriteReserved);
    this.write(key, setEncoded(this.ownState, key, value));
  }

  broadcast(topic: string, value: unknown): void {
    checkWritable("topic", topic, this.#mayWriteReserved);
    this.publish(topic, encodeValue(value, "The broadcast value", MAX_BROADCAST_BYTES));
  }

  subscribe<Value>(topic: string, subscriber: Subscriber<Value>, options: SubscribeOptions = {}): Unsubscribe {
    checkOptions("subscribe", options, { onGap: "function" });
    const { onGap } = options;
    label("topic", topic);
    callable("subscriber", subscriber);
    // Decode separately for each subscriber, so that one that mutates the value does not affect the others.
    const stops = [this.#messages.on(topic, ({ from, value }) => subscriber(decodeValue(value) as Value, { from }))];
    if (onGap) stops.push(this.#gaps.on(topic, () => onGap()));
    this.#countSubscribers(topic, +1);
    return () => {
      if (stops.length > 0) this.#countSubscribers(topic, -1);
      for (const stop of stops.splice(0)) stop();
    };
  }

  leader(): Member | undefined {
    const lease = this.#unexpiredLease();
    return lease && this.member(lease.leader);
  }

  owners(key: string, count = 1): Member[] {
    if (typeof key !== "string") throw invalidOption("key", key, "text");
    return this.ownership.ownersOf(key, wholeNumber("count", count, 1)).flatMap((name) => this.member(name) ?? []);
  }

  handle<Value>(topic: string, handler: RequestHandler<Value>): Unsubscribe {
    checkWritable("topic", topic, this.#mayWriteReserved);
    return this.handlers.add(topic, callable("handler", handler) as RequestHandler);
  }

  async ask<Answer>(
    member: string | Pick<Member, "name">,
    topic: string,
    value?: unknown,
    options: AskOptions = {},
  ): Promise<Answer> {
    checkOptions("ask", options, { timeout: "value", signal: "signal" });
    const { timeout = ASK_TIMEOUT_MS, signal } = options;
    const name: unknown = typeof member === "string" ? member : member?.name;
    if (typeof name !== "string") throw invalidOption("member", member, "a member, or its name");
    checkWritable("topic", topic, this.#mayWriteReserved);
    const text = encodeValue(value, "The request's value", MAX_BROADCAST_BYTES);
    const timeoutMs = positiveMs(timeout, "timeout");
    signal?.throwIfAborted();
    const ended = deferred<RequestOutcome>();
    const giveUp = this.request(name, topic, text, timeoutMs, ended.resolve);
    const stopListening = signal && onAbort(signal, giveUp);
    const outcome = await ended.promise;
    stopListening?.();
    signal?.throwIfAborted();
    return answerOf(outcome, name, topic) as Answer;
  }

  whileLeader(work: (context: LeaderContext) => unknown): Unsubscribe {
    callable("work", work);
    this.checkLeaderLease();
    return this.leaderWork.add(work);
  }

  hasQuorum(): boolean {
    return this.#unexpiredLease()?.hasMajority ?? false;
  }

  requireQuorum(): void {
    if (this.hasQuorum()) return;
    if (typeof this.size !== "number") {
      throw new WatchbillError("NO_QUORUM", {
        message: "This member cannot tell a majority, as it is not running with a numeric `size`.",
        remedy: "Set `size` to the planned number of members.",
      });
    }
    throw new WatchbillError("NO_QUORUM", {
      message: "This member is not in touch with a leader that has a majority's votes.",
      remedy: "Try again once a majority of the members is up and can reach each other.",
    });
  }

  on<Name extends keyof HostEvents>(name: Name, listener: (event: HostEvents[Name]) => unknown): Unsubscribe {
    return this.events.on(name, listener);
  }

  protected deliver(topic: string, message: Message): void {
    this.#messages.emit(topic, message);
  }

  protected reportGap(topic: string): void {
    this.#gaps.emit(topic, undefined);
  }

  /**
   * Emits leadership events and starts or aborts `whileLeader` work. Call it whenever `leaderLease()` may have changed.
   */
  protected checkLeaderLease(): void {
    // If the lease expired while this process was paused, end that term first, even if a new lease has begun since.
    if (this.#reportedLease && this.#reportedLease.untilMs <= this.#clock.now()) this.#reportLease(undefined);
    const lease = this.#unexpiredLease();
    if (lease) this.#expiryTimer.fireBy(lease.untilMs);
    else this.#expiryTimer.cancel();
    this.#reportLease(lease);
  }

  #unexpiredLease(): LeaderLease | undefined {
    const lease = this.leaderLease();
    return lease && lease.untilMs > this.#clock.now() ? lease : undefined;
  }

  #reportLease(lease: LeaderLease | undefined): void {
    const before = this.#reportedLease;
    this.#reportedLease = lease;
    if (lease?.term !== before?.term) this.leaderWork.changeTerm(lease?.term);
    if (lease?.leader === before?.leader) return;
    this.events.emit("leader", lease && this.member(lease.leader));
    const hasMajority = lease?.hasMajority ?? false;
    if (hasMajority !== (before?.hasMajority ?? false)) this.events.emit("quorum", hasMajority);
  }

  #countSubscribers(topic: string, change: 1 | -1): void {
    const count = (this.#topics.get(topic) ?? 0) + change;
    if (count > 0) this.#topics.set(topic, count);
    else this.#topics.delete(topic);
    if (count === 0 || count === change) this.topicsChanged();
  }
}
