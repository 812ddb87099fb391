import { types } from "node:util";
import { WatchbillError } from "./errors.js";

type Scalar = string | number | boolean | bigint | null | undefined | void | Date | Uint8Array;
type Unstorable = symbol | RegExp | Error | PromiseLike<unknown> | ArrayBuffer | ((...args: never[]) => unknown);

/** `Value` itself if it can be stored. Otherwise the parts that cannot are `never`, so it fails to compile. */
export type Storable<Value> = unknown extends Value
  ? Value
  : Value extends Scalar
    ? Value
    : Value extends Unstorable
      ? never
      : Value extends ReadonlyMap<infer Key, infer Item>
        ? ReadonlyMap<Storable<Key>, Storable<Item>>
        : Value extends ReadonlySet<infer Item>
          ? ReadonlySet<Storable<Item>>
          : Value extends readonly (infer Item)[]
            ? readonly Storable<Item>[]
            : { [Key in keyof Value]: Storable<Value[Key]> };

export const MAX_VALUE_BYTES = 1024 * 1024;
const MAX_DEPTH = 200;

// Plain JSON is stored as itself, so SQL can read it. Anything more is `{"$wb": kind, "v": content}`.
const TAG = "$wb";
const tagged = (kind: string, v?: unknown): object => ({ [TAG]: kind, v });
/** The result of most tasks and steps, which is therefore encoded only once. */
const UNDEFINED = JSON.stringify(tagged("undefined"));

/**
 * Encodes a value as text that `decodeValue` turns into an equal value. `subject` names the value in errors, such as
 * "input".
 */
export function encodeValue(value: unknown, subject: string, maxBytes = MAX_VALUE_BYTES): string {
  if (value === undefined) return UNDEFINED;
  const text = JSON.stringify(new Encoding(subject, maxBytes).toJson(value));
  if (text.length * 3 > maxBytes && Buffer.byteLength(text) > maxBytes) throw tooLarge(subject, maxBytes);
  return text;
}

export function decodeValue(text: string): unknown {
  if (text === UNDEFINED) return undefined;
  const json: unknown = JSON.parse(text);
  return text.includes(TAG) ? revive(json) : json;
}

/** Decodes a nullable column. SQL's null becomes `undefined`. */
export const decodeStored = (text: string | null): unknown => (text === null ? undefined : decodeValue(text));

class Encoding {
  readonly #path: (string | number)[] = [];
  readonly #parents: object[] = [];
  readonly #subject: string;
  readonly #maxBytes: number;
  /** A lower bound on the encoded size, so that a huge value is refused before all of it is copied. */
  #bytesSoFar = 0;

  constructor(subject: string, maxBytes: number) {
    this.#subject = subject;
    this.#maxBytes = maxBytes;
  }

  toJson(value: unknown): unknown {
    // A value that appears many times in a graph is encoded each time, so every part must count.
    this.#count(typeof value === "string" ? value.length + 2 : typeof value === "object" ? 2 : 1);
    switch (typeof value) {
      case "string":
      case "boolean":
        return value;
      case "number":
        if (Object.is(value, -0)) return this.#tagged("number", "-0");
        return Number.isFinite(value) ? value : this.#tagged("number", String(value));
      case "undefined":
        return this.#tagged("undefined");
      case "bigint":
        return this.#tagged("bigint", String(value));
      case "object": {
        if (value === null) return null;
        if (this.#parents.includes(value)) throw this.#refuse("a circular reference");
        if (this.#parents.push(value) > MAX_DEPTH) throw this.#refuse(`nested more than ${MAX_DEPTH} deep`);
        const json = this.#objectToJson(value);
        this.#parents.pop();
        return json;
      }
      default:
        throw this.#refuse(`a ${typeof value}`);
    }
  }

  #objectToJson(value: object): unknown {
    // Checked first, because copying a huge collection would use the memory that the limit is there to save.
    const { length, size } = value as { length?: unknown; size?: unknown };
    const items = Array.isArray(value) ? length : types.isSet(value) || types.isMap(value) ? size : 0;
    if (Number(items) > this.#maxBytes) throw tooLarge(this.#subject, this.#maxBytes);
    if (Array.isArray(value)) return Array.from(value, (item, index) => this.#child(index, item));
    const prototype: object | null = Object.getPrototypeOf(value);
    // Do not compare with `Object.prototype`, which differs between realms, such as those of test runners.
    if (prototype === null || Object.getPrototypeOf(prototype) === null) return this.#recordToJson(value);
    if (types.isDate(value)) return this.#tagged("Date", value.toJSON());
    if (types.isSet(value)) return tagged("Set", this.#objectToJson([...value]));
    if (types.isMap(value)) return tagged("Map", this.#objectToJson([...value]));
    if (types.isUint8Array(value)) {
      this.#count(value.length);
      return tagged(Buffer.isBuffer(value) ? "Buffer" : "Uint8Array", Buffer.from(value).toString("base64"));
    }
    throw this.#refuse(`an instance of ${prototype.constructor.name || "a class"}`);
  }

  #recordToJson(record: object): unknown {
    const entries = Object.entries(record);
    for (const entry of entries) {
      this.#count(entry[0].length + 3);
      entry[1] = this.#child(entry[0], entry[1]);
    }
    return Object.hasOwn(record, TAG) ? tagged("Object", entries) : Object.fromEntries(entries);
  }

  #tagged(kind: string, text?: string | null): object {
    this.#count(TAG.length + kind.length + (text?.length ?? 0));
    return tagged(kind, text);
  }

  #child(key: string | number, value: unknown): unknown {
    this.#path.push(key);
    const json = this.toJson(value);
    this.#path.pop();
    return json;
  }

  #count(bytes: number): void {
    this.#bytesSoFar += bytes;
    if (this.#bytesSoFar > this.#maxBytes) throw tooLarge(this.#subject, this.#maxBytes);
  }

  #refuse(what: string): WatchbillError {
    const path = this.#subject + formatPath(this.#path.slice(0, 20));
    return new WatchbillError("NOT_STORABLE", {
      message: `${path} is ${what}, which cannot be stored.`,
      remedy: "Use JSON's types, undefined, Date, BigInt, Map, Set or bytes.",
      details: { path },
    });
  }
}

/** Formats a path in JavaScript's syntax: `.items[2]["unit price"]`. */
export function formatPath(path: readonly PropertyKey[]): string {
  const spell = (key: PropertyKey): string => {
    if (typeof key !== "string") return `[${String(key)}]`;
    return /^[A-Za-z_$][\w$]*$/.test(key) ? `.${key}` : `[${JSON.stringify(key)}]`;
  };
  return path.map(spell).join("");
}

export function tooLarge(subject: string, maxBytes: number): WatchbillError {
  const limit = maxBytes % MAX_VALUE_BYTES === 0 ? `${maxBytes / MAX_VALUE_BYTES} MiB` : `${maxBytes} bytes`;
  return new WatchbillError("VALUE_TOO_LARGE", {
    message: `${subject} is larger than the limit of ${limit}.`,
    remedy: "Keep large data in a table or an object store, and pass its key.",
    details: { path: subject, maxBytes },
  });
}

function revive(json: unknown): unknown {
  if (typeof json !== "object" || json === null) return json;
  if (Array.isArray(json)) return json.map(revive);
  if (!(TAG in json)) return reviveRecord(Object.entries(json));
  const { [TAG]: kind, v: content } = json as { [TAG]: string; v: never };
  switch (kind) {
    case "undefined":
      return undefined;
    // Plain JSON from SQL that has the tag among its own keys.
    case "JSON":
      return content;
    case "number":
      return Number(content);
    case "bigint":
      return BigInt(content);
    case "Date":
      return new Date((content as string | null) ?? NaN);
    case "Set":
      return new Set(revive(content) as unknown[]);
    case "Map":
      return new Map(revive(content) as [unknown, unknown][]);
    case "Buffer":
      return Buffer.from(content as string, "base64");
    case "Uint8Array":
      return new Uint8Array(Buffer.from(content as string, "base64"));
    default:
      return reviveRecord(content);
  }
}

function reviveRecord(entries: [string, unknown][]): object {
  return Object.fromEntries(entries.map(([key, item]) => [key, revive(item)]));
}
