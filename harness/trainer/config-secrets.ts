import { isSecretName } from "../base/secrets.ts";

export interface SealedConfig {
  /** Safe to store: each secret is `{"$secret": VARIABLE}`. */
  config: unknown;
  /** Those variables, for the workers' environment. */
  secrets: Record<string, string>;
}

const PASSWORD_IN_URL = /^[a-z][a-z0-9+.-]*:\/\/[^/@\s:]*:[^/@\s]+@/i;

export function sealConfig(config: unknown): SealedConfig {
  const secrets: Record<string, string> = {};
  const seal = (value: unknown, isSecret: boolean): unknown => {
    if (typeof value === "string" && value && (isSecret || PASSWORD_IN_URL.test(value))) {
      const variable = `SPOTCHECK_SECRET_${Object.keys(secrets).length}`;
      secrets[variable] = value;
      return { $secret: variable };
    }
    if (Array.isArray(value)) return value.map((inner) => seal(inner, isSecret));
    if (typeof value !== "object" || value === null) return value;
    return Object.fromEntries(
      Object.entries(value).map(([name, inner]) => [name, seal(inner, isSecret || isSecretName(name))]),
    );
  };
  return { config: seal(config, false), secrets };
}

/** The dotted paths at which a stored config had secrets. */
export function sealedPaths(value: unknown, path = "config"): string[] {
  if (typeof value !== "object" || value === null) return [];
  if ("$secret" in value) return [path];
  return Object.entries(value).flatMap(([name, inner]) => sealedPaths(inner, `${path}.${name}`));
}
