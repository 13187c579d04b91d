const SECRET_WORDS =
  /(^|_)(secret|password|passwd|passphrase|credentials?|apikey|(api|access|private|auth)_key)(_|$)|(^|_)token$/;
// A tokenizer's `pad_token` or `eos_token` is ordinary configuration.
const VOCABULARY_TOKENS = /(^|_)(bos|eos|pad|unk|sep|cls|mask|start|end|stop|special|image|per)_token$/;
// Masking a shorter value would also blank out unrelated text, such as digits of a loss.
const SHORTEST_MASKED = 6;

export function isSecretName(name: string): boolean {
  const words = name
    .replace(/([a-z0-9])([A-Z])/g, "$1_$2")
    .replace(/[-. ]/g, "_")
    .toLowerCase();
  return SECRET_WORDS.test(words) && !VOCABULARY_TOKENS.test(words);
}

/** The texts stored under secret-looking names, at any depth. */
export function secretsIn(value: unknown, underSecretName = false): string[] {
  if (typeof value === "string") return underSecretName ? [value] : [];
  if (typeof value !== "object" || value === null) return [];
  return Object.entries(value).flatMap(([name, inner]) => secretsIn(inner, underSecretName || isSecretName(name)));
}

export function mask(text: string, secrets: readonly string[]): string {
  return secrets.reduce(
    (masked, secret) => (secret.length < SHORTEST_MASKED ? masked : masked.replaceAll(secret, "***")),
    text,
  );
}
