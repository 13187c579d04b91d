import { isDeepStrictEqual } from "node:util";
import { isPlainWord, mask, secretFieldsIn, secretsIn } from "../base/secrets.ts";

export interface SealedConfig {
  /** Safe to store: each secret is `{"$secret": VARIABLE}`, with `"json": true` if it is no text. */
  config: unknown;
  /** Those variables, for the workers' environment. */
  secrets: Record<string, string>;
}

/** Takes out each value that a history would mask. `known` are the secrets from elsewhere, which any name may hold. */
export function sealConfig(config: unknown, known: readonly string[]): SealedConfig {
  const fields = secretFieldsIn(config);
  // A weak password is also a word, as in `{ driver: "postgres" }`.
  const distinct = [...known, ...secretsIn(config)].filter((secret) => !isPlainWord(secret));
  const holdsSecret = (text: string) => mask(text, distinct) !== text;
  const secrets: Record<string, string> = {};
  const seal = (value: unknown, path: string[]): unknown => {
    const isContainer = typeof value === "object" && value !== null;
    const isSecret = isContainer
      ? Object.keys(value).some(holdsSecret)
      : fields.some((field) => isDeepStrictEqual(field.path, path)) ||
        (typeof value === "string" && holdsSecret(value));
    if (isSecret) {
      const variable = `SPOTCHECK_SECRET_${Object.keys(secrets).length}`;
      secrets[variable] = typeof value === "string" ? value : JSON.stringify(value);
      return typeof value === "string" ? { $secret: variable } : { $secret: variable, json: true };
    }
    if (!isContainer) return value;
    if (Array.isArray(value)) return value.map((inner, index) => seal(inner, [...path, String(index)]));
    return Object.fromEntries(Object.entries(value).map(([name, inner]) => [name, seal(inner, [...path, name])]));
  };
  return { config: seal(config, []), secrets };
}

/** The dotted paths at which a stored config had secrets. */
export function sealedPaths(value: unknown, path = "config"): string[] {
  if (typeof value !== "object" || value === null) return [];
  if ("$secret" in value) return [path];
  return Object.entries(value).flatMap(([name, inner]) => sealedPaths(inner, `${path}.${name}`));
}
