import { isPlainWord, knownSpans } from "./secrets/by-value.ts";
import { secretSpans } from "./secrets/in-text.ts";

export { isMaskable, isPlainWord } from "./secrets/by-value.ts";
export { isCredentialPath, isInstalled, isProgramFile, secretFinder } from "./secrets/files.ts";
export { isSecretName } from "./secrets/names.ts";
export {
  isDotenv,
  secretFieldsIn,
  secretsIn,
  secretsOfCommand,
  secretsOfDotenv,
  secretsOfDotenvFile,
} from "./secrets/sources.ts";

/**
 * The one step before a text is written or printed. It hides these secrets, and any that a form or a name gives away.
 * Secrets that overlap, or hold one another, become one mask: masking one first would leave a part of the other.
 */
export function mask(text: string, secrets: readonly string[]): string {
  const spans = [...knownSpans(text, secrets), ...secretSpans(text)];
  let masked = "";
  let done = 0;
  for (const [start, end] of spans.sort(([a], [b]) => a - b)) {
    if (start >= done) masked += `${text.slice(done, start)}***`;
    done = Math.max(done, end);
  }
  return masked + text.slice(done);
}

/** A copy of plain data with each of its texts masked. Anything but arrays and plain objects is kept as it is. */
export function maskDeep<T>(value: T, secrets: readonly string[]): T {
  // A password that is a plain word must not rename a field or a metric.
  const inKeys = secrets.filter((secret) => !isPlainWord(secret));
  const copy = (inner: unknown): unknown => {
    if (typeof inner === "string") return mask(inner, secrets);
    if (Array.isArray(inner)) return inner.map(copy);
    if (!isPlainObject(inner)) return inner;
    return Object.fromEntries(Object.entries(inner).map(([key, field]) => [mask(key, inKeys), copy(field)]));
  };
  return copy(value) as T;
}

/** Masks an error and its causes in place, so that each keeps its class. Test runners print all of them. */
export function maskError<T>(error: T, secrets: readonly string[]): T {
  const errors = new Set<unknown>([error]);
  for (const each of errors) {
    if (!(each instanceof Error)) continue;
    for (const field of ["stack", "message"] as const) {
      const text = each[field];
      const value = typeof text === "string" ? mask(text, secrets) : text;
      if (value !== text) Reflect.defineProperty(each, field, { value, writable: true, configurable: true });
    }
    errors.add(each.cause);
    if (each instanceof AggregateError) for (const inner of each.errors) errors.add(inner);
  }
  return error;
}

function isPlainObject(value: unknown): value is object {
  return typeof value === "object" && value !== null && [Object.prototype, null].includes(Object.getPrototypeOf(value));
}
