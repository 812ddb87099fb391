import type { Socket } from "node:net";
import type { Traffic } from "./traffic.js";
import type { CloseReason, Link, Receiver } from "./types.js";
import type { Envelope } from "../protocols/envelope.js";
import type { StreamCipher } from "../wire/stream-cipher.js";

/**
 * Frames are dropped once this much is buffered for a peer that is not reading. The peer detects missed broadcasts when
 * it resumes.
 */
const MAX_UNSENT_BYTES = 8 * 1024 * 1024;
/** Requests are refused from here on, which leaves room for keep-alives, votes, broadcasts and replies. */
const CONGESTED_BYTES = 6 * 1024 * 1024;
const MAX_FRAMES_AWAITING_KEY = 16;
/** How long a closing link waits for the other end to read its last frames. */
const LINGER_MS = 250;

/** A link over one TCP connection. */
export class SocketLink implements Link {
  readonly ended: Promise<void>;
  readonly #socket: Socket;
  readonly #cipher: StreamCipher;
  readonly #traffic: Traffic;
  readonly #receiver: Receiver;
  /** Frames that cannot be encrypted until the other end's salt arrives. */
  readonly #awaitingKey: Envelope[] = [];
  #reason: CloseReason = "broken";
  #linger: NodeJS.Timeout | undefined;

  constructor(socket: Socket, cipher: StreamCipher, traffic: Traffic, receiver: Receiver) {
    this.#socket = socket;
    this.#cipher = cipher;
    this.#traffic = traffic;
    this.#receiver = receiver;
    socket.setNoDelay(true);
    socket.on("data", (chunk) => this.#read(chunk));
    socket.on("error", (error: NodeJS.ErrnoException) => {
      if (error.code === "ECONNREFUSED") this.#reason = "refused";
    });
    // Members never half-close, so the other end has stopped reading. Discard unsent data.
    socket.on("end", () => socket.destroy());
    this.ended = new Promise((resolve) => {
      socket.on("close", () => {
        if (this.#linger) clearTimeout(this.#linger);
        else receiver.closed(this, this.#reason);
        resolve();
      });
    });
    socket.write(cipher.preamble);
  }

  get isCongested(): boolean {
    return this.#socket.writableLength > CONGESTED_BYTES;
  }

  send(envelope: Envelope): void {
    if (!this.#socket.writable) return;
    if (!this.#cipher.canEncrypt && this.#awaitingKey.length < MAX_FRAMES_AWAITING_KEY) {
      this.#awaitingKey.push(envelope);
    } else if (!this.#cipher.canEncrypt || this.#socket.writableLength > MAX_UNSENT_BYTES) {
      this.#traffic.dropped.overflow++;
    } else {
      const frame = this.#cipher.encrypt(envelope);
      this.#traffic.sentMessages++;
      this.#traffic.sentBytes += frame.length;
      this.#socket.write(frame);
    }
  }

  close(): void {
    if (this.#linger || this.#socket.closed) return;
    this.#linger = setTimeout(() => this.#socket.destroy(), LINGER_MS);
    if (this.#cipher.canEncrypt) this.#socket.end();
    else this.#socket.destroy();
  }

  #read(chunk: Buffer): void {
    this.#traffic.receivedBytes += chunk.length;
    const found = this.#cipher.read(chunk);
    if (this.#cipher.canEncrypt) for (const envelope of this.#awaitingKey.splice(0)) this.send(envelope);
    for (const item of found) {
      if (this.#linger) return;
      if (typeof item === "object") {
        this.#traffic.receivedMessages++;
        this.#receiver.frame(this, item);
        continue;
      }
      this.#traffic.dropped[item]++;
      if (item === "malformed") continue;
      this.#reason = "foreign";
      this.#socket.destroy();
    }
  }
}
