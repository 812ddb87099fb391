// Combinators that describe a message's wire format. Each `Shape` both packs a value into nested arrays, which spend no
// bytes on field names, and has the schema that validates and unpacks it.
import * as v from "valibot";

export interface Shape<Value> {
  readonly schema: v.GenericSchema<unknown, Value>;
  pack(value: Value): unknown;
}

export const plain = <Value>(schema: v.GenericSchema<unknown, Value>): Shape<Value> => ({
  schema,
  pack: (value) => value,
});

/** An enum, sent as an index into `names`. Their order is therefore part of the wire format. */
export function oneOf<const Name extends string>(names: readonly Name[]): Shape<Name> {
  const index = v.picklist(names.map((_, position) => position));
  return {
    schema: v.pipe(
      index,
      v.transform((position) => names[position] as Name),
    ),
    pack: (name) => names.indexOf(name),
  };
}

export function list<Item>(item: Shape<Item>, maxLength: number): Shape<readonly Item[]> {
  const isShort = v.custom<unknown[]>((input) => Array.isArray(input) && input.length <= maxLength);
  return { schema: v.pipe(isShort, v.array(item.schema)), pack: (items) => items.map((one) => item.pack(one)) };
}

/** A field that a message may lack, such as one that an older version does not send. It must be among a struct's last. */
export function optional<Value>(shape: Shape<Value>): Shape<Value | undefined> {
  return { schema: v.optional(shape.schema), pack: (value) => (value === undefined ? undefined : shape.pack(value)) };
}

type Fields<Value> = { readonly [Key in keyof Required<Value>]: Shape<Value[Key]> };

/** An object, sent as an array of its fields. Extra items are ignored, so that a later version can append fields. */
export function struct<Value>(fields: Fields<Value>): Shape<Value> {
  const entries = Object.entries(fields) as [keyof Value, Shape<unknown>][];
  const unpack = (items: unknown[]): Value => {
    const value: Partial<Record<keyof Value, unknown>> = {};
    entries.forEach(([key], index) => {
      if (items[index] !== undefined) value[key] = items[index];
    });
    return value as Value;
  };
  return {
    schema: v.pipe(v.tuple(entries.map(([, shape]) => shape.schema)), v.transform(unpack)),
    pack(value) {
      const items = entries.map(([key, shape]) => shape.pack(value[key]));
      while (items.length > 0 && items.at(-1) === undefined) items.pop();
      return items;
    },
  };
}

type Case<Value, Tag extends keyof Value, Name> = Value extends unknown
  ? Name extends Value[Tag]
    ? Value
    : never
  : never;
type Cases<Value, Tag extends keyof Value> = {
  readonly [Name in Value[Tag] & string]: Fields<Omit<Case<Value, Tag, Name>, Tag>>;
};

/**
 * A tagged union, with a struct for each value of the field `tag`. The order of the cases is part of the wire format.
 */
export function variant<Value, Tag extends keyof Value & string>(tag: Tag, cases: Cases<Value, Tag>): Shape<Value> {
  const names = Object.keys(cases);
  const tagShape = oneOf(names);
  const shapes = Object.values<object>(cases).map(
    (fields) => struct({ [tag]: tagShape, ...fields }) as unknown as Shape<Value>,
  );
  return {
    schema: v.lazy(
      (input) => (Array.isArray(input) && typeof input[0] === "number" && shapes[input[0]]?.schema) || v.never(),
    ),
    pack: (value) => shapes[names.indexOf(value[tag] as string)]?.pack(value),
  };
}
