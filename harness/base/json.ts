/** What JSON can hold. */
export type Json = string | number | boolean | null | Json[] | { [key: string]: Json };

// JSON has no NaN or Infinity, and a loss can be either. They travel as {"$float": "NaN"}, which the workers also read.

export function encodeJson(value: unknown): string {
  return JSON.stringify(value, (_key, inner: unknown) =>
    typeof inner === "number" && !Number.isFinite(inner) ? { $float: String(inner) } : inner,
  );
}

export function decodeJson<T>(text: string): T {
  return JSON.parse(text, (_key, inner) => (typeof inner?.$float === "string" ? Number(inner.$float) : inner));
}
