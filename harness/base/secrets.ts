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

/** Secrets that overlap, or hold one another, become one mask: masking one first would leave a part of the other. */
export function mask(text: string, secrets: readonly string[]): string {
  const spans: [start: number, end: number][] = [];
  for (const secret of secrets.filter(({ length }) => length >= SHORTEST_MASKED))
    for (let at = text.indexOf(secret); at >= 0; at = text.indexOf(secret, at + 1))
      spans.push([at, at + secret.length]);
  let masked = "";
  let done = 0;
  for (const [start, end] of spans.sort(([a], [b]) => a - b)) {
    if (start >= done) masked += `${text.slice(done, start)}***`;
    done = Math.max(done, end);
  }
  return masked + text.slice(done);
}
