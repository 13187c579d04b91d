// JSON, with spellings for the numbers that it would change or refuse.

export function encodeGathered(value: unknown): string {
  return JSON.stringify([value], (_key, inner: unknown) => {
    if (typeof inner === "bigint") return { $bigint: String(inner) };
    if (Object.is(inner, -0)) return { $float: "-0" };
    return typeof inner === "number" && !Number.isFinite(inner) ? { $float: String(inner) } : inner;
  });
}

export function decodeGathered<Value>(text: string): Value {
  return JSON.parse(text, (_key, inner) => {
    if (typeof inner?.$bigint === "string") return BigInt(inner.$bigint);
    return typeof inner?.$float === "string" ? Number(inner.$float) : inner;
  })[0];
}
