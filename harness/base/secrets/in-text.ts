import { couldBeSecret, isRandom, isSecretPair } from "./names.ts";

export type Span = [start: number, end: number];

export interface Found {
  span: Span;
  /** The name that gave it away, if its form did not. */
  name?: string;
  isQuoted?: boolean;
}

const TOKEN_SHAPES = [
  /(?:AKIA|ASIA)[A-Z\d]{16}\b/,
  /(?:hf|api_org)_[A-Za-z\d]{30,}/,
  /gh[pousr]_[A-Za-z\d]{30,}|github_pat_\w{22,}|glpat-[\w-]{20,}/,
  /xox[abeoprs]-[A-Za-z\d-]{10,}/,
  /\bAIza[\w-]{35}(?![\w+/-])|ya29\.[\w-]{20,}/,
  /npm_[A-Za-z\d]{36}|pypi-AgE[\w-]{40,}|wandb_v1_\w{30,}|dapi[a-f\d]{32}|[sr]k_live_[A-Za-z\d]{20,}/,
  /\bsk-(?:(?:proj|ant|svcacct|admin|or)-[\w-]{20,}|[A-Za-z\d]{20,})/,
  /eyJ(?<![\w-]eyJ)[\w-]{8,}\.[\w-]{8,}\.[\w-]*/,
];

// The secret is a form's group, which ends the match. Every repeat that can fail is bounded or cannot overlap the next try.
const FORMS = [
  new RegExp(`(${TOKEN_SHAPES.map(({ source }) => source).join("|")})`, "g"),
  /:\/\/[^\s/:"']{0,128}:(?!\d+[/,])([^\s/"]{1,2048}|[^\s@"',]{1,128})(?=@(?!sha256:))/g,
  /:\/\/([A-Za-z\d]{32,256})(?=@)/g,
  /authorization\\?["']?[:=,] ?\\?["']?(?:bearer|basic|token) ([\w.~+/=-]+)/gi,
  /authorization\\?["']?[:=] ?\\?["']?((?=[^\s\d]{0,64}\d)[\w.~+/=-]{16,})/gi,
  /Bearer ([\w.~+/=-]{16,})/g,
  /(?:Signature|[?&]sig|X-Amz-Credential)=([\w%+/=-]{16,})/g,
  /hooks\.slack\.com\/services\/([\w/]{20,})/g,
  /-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----((?:[A-Za-z\d+/=\s\\:,]|-(?!-))+)/g,
  // Output comes a line at a time, so a key's body is known by the widths at which PEM and OpenSSH wrap it.
  /^(?=[A-Za-z\d+/]{64}(?:[A-Za-z\d+/]{6})?$)(?=(?:[^A-Z]*[A-Z]){8})(?=.*[g-z])(.+)/g,
];

// These only find the places that are worth asking `isSecretPair` about.
const NAME_WORD =
  /(?:token|secret|pass(?:word|wd|phrase)?|pwd?|key|cred(?:ential)?|pat|auth|cookie)s?(?:id|\d{1,3}|[_-][\w-]{1,32})?/;
const SEPARATOR = /\\?["']?(?:(?:\]|: ?str|, default)? {0,16}= {0,4}| ?: {0,32}|, ?(?=\\?["']))| {1,8}/;
const NAME_END = new RegExp(`${NAME_WORD.source}(?=(${SEPARATOR.source}))`, "gi");
const NAME_LETTER = /[\w.-]/;
const LONGEST_NAME = 64;
const QUOTE = /\\?["']/y;
const BARE_VALUE = /[^\s\p{Cc},;&|"'`\\()[\]{}<>]{1,256}/uy;
const CODE = /^(\$|[A-Za-z_.]+(16|32|64)?)[([{]$/;
const METRIC = /[A-Za-z_][\w/.-]{0,64}(?:=|: ?)[-+]?\.?\d|[A-Za-z_/]{1,64} [-+]?\.?\d/y;

/** Where a text holds secrets that their form or their name gives away. */
export const secretSpans = (text: string): Span[] => findSecrets(text).map(({ span }) => span);

export function findSecrets(text: string): Found[] {
  const found = findNamed(text);
  for (const form of FORMS) {
    for (let match = form.exec(text); match; match = form.exec(text)) {
      const [, secret = ""] = match;
      if (couldBeSecret(secret)) found.push({ span: [form.lastIndex - secret.length, form.lastIndex] });
    }
  }
  return found;
}

function findNamed(text: string): Found[] {
  const found: Found[] = [];
  for (let match = NAME_END.exec(text); match; match = NAME_END.exec(text)) {
    const end = NAME_END.lastIndex;
    const [, separator = ""] = match;
    const name = nameBefore(text, end);
    const isFlag = name.startsWith("-");
    if (!isFlag && (!/[=:,]/.test(separator) || /^pass$/i.test(name))) continue;
    // The ARN of a secret ends in ":secret:" and its name.
    if (text.startsWith(":secret:", end - 7)) continue;
    const start = end + separator.length;
    const span = quotedValue(text, start, name) ?? bareValue(text, start, name, separator);
    // After a comma there may be a default, as in `getenv("API_KEY", "…")`, or just the next item of a list.
    if (!span || (!isFlag && !/[=:]/.test(separator) && !isRandom(text.slice(...span)))) continue;
    found.push({ span, name, isQuoted: span[0] > start });
    NAME_END.lastIndex = span[1];
  }
  return found;
}

function nameBefore(text: string, end: number): string {
  let start = end;
  while (start > 0 && end - start < LONGEST_NAME && NAME_LETTER.test(text.charAt(start - 1))) start--;
  return text.slice(start, end);
}

function quotedValue(text: string, at: number, name: string): Span | undefined {
  const quote = matchAt(QUOTE, text, at);
  if (!quote) return undefined;
  const start = at + quote.length;
  // As in `print("token=", x)`, where the quote closes a text.
  if (/[\s,)\]}]/.test(text.charAt(start))) return undefined;
  let end = start;
  while (end < text.length && text[end] !== "\n" && !text.startsWith(quote, end)) end += text[end] === "\\" ? 2 : 1;
  if (!text.startsWith(quote, end)) return bareValue(text, start, name, "=");
  const value = text.slice(start, end);
  return !value.startsWith("--") && isSecretPair(name, value) ? [start, end] : undefined;
}

function bareValue(text: string, start: number, name: string, separator: string): Span | undefined {
  const value = matchAt(BARE_VALUE, text, start);
  if (!value || CODE.test(value + text.charAt(start + value.length))) return undefined;
  // After a space there may be the next flag, the next metric, or prose: "Unexpected token: else".
  if (separator.endsWith(" ") && value.startsWith("-")) return undefined;
  if (separator.endsWith(" ") && !name.startsWith("-") && matchAt(METRIC, text, start)) return undefined;
  if (
    separator.includes(":") &&
    /^(token|secrets?|credentials?|creds|passwords|auth|cookie)$/i.test(name) &&
    !/\d/.test(value)
  )
    return undefined;
  if (!isSecretPair(name, value)) return undefined;
  let end = start;
  for (let piece = value; piece; piece = matchAt(BARE_VALUE, text, end)) end += piece.length;
  return [start, end];
}

/** What a sticky pattern matches at exactly this place, or "". */
export function matchAt(pattern: RegExp, text: string, at: number): string {
  pattern.lastIndex = at;
  return pattern.exec(text)?.[0] ?? "";
}
