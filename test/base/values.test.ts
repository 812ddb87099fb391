import fc from "fast-check";
import { expect, test } from "vitest";
import { decodeValue, encodeValue } from "../../src/base/values.js";

const roundTrip = (value) => decodeValue(encodeValue(value, "input"));

test("every storable value comes back as it went in", () => {
  const key = fc.oneof(fc.string(), fc.constantFrom("$wb", "v", "__proto__", "constructor", "prototype", "toJSON"));
  const storable = fc.anything({ key, withBigInt: true, withDate: true, withMap: true, withSet: true });
  fc.assert(
    fc.property(storable, (value) => {
      expect(roundTrip(value)).toEqual(value);
    }),
    { seed: 1, numRuns: 500 },
  );
});

test("bytes keep their class, and odd numbers and text their value", () => {
  const value = [Buffer.from("ab"), new Uint8Array([0, 255]), NaN, -0, -Infinity, "\0\ud800", { gap: undefined }];
  expect(roundTrip(value)).toStrictEqual(value);
});

test("plain JSON is stored as itself", () => {
  expect(encodeValue({ a: [1, "b", null] }, "input")).toBe('{"a":[1,"b",null]}');
});

test.each([
  [{ order: { items: [1, () => 2] } }, "input.order.items[1] is a function"],
  [{ "a b": new URL("http://localhost") }, 'input["a b"] is an instance of URL'],
  [[Symbol("s")], "input[0] is a symbol"],
  [{ wide: new Float32Array(1) }, "input.wide is an instance of Float32Array"],
])("anything else is refused with its path", (value, message) => {
  expect(() => roundTrip(value)).toThrow(message);
});

test("a cycle is refused, and a repeated reference is not", () => {
  const shared = { n: 1 };
  expect(roundTrip([shared, shared])).toEqual([shared, shared]);
  Object.assign(shared, { self: shared });
  expect(() => roundTrip(shared)).toThrow("input.self is a circular reference");
});

test("the limit counts bytes, and stops a value that would take for ever to copy", () => {
  expect(roundTrip("a".repeat(1_000_000))).toHaveLength(1_000_000);
  expect(() => roundTrip("é".repeat(600_000))).toThrow("limit of 1 MiB");
  let doubling: unknown = [];
  for (let level = 0; level < 60; level++) doubling = [doubling, doubling];
  expect(() => roundTrip(doubling)).toThrow("limit of 1 MiB");
});
