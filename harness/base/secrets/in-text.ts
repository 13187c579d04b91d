import { couldBeSecret, isSecretPair } from "./names.ts";

export type Span = [start: number, end: number];

const TOKEN_SHAPES = [
  /(?:AKIA|ASIA)[A-Z\d]{16}\b/,
  /(?:hf|api_org)_[A-Za-z\d]{30,}/,
  /gh[pousr]_[A-Za-z\d]{30,}|github_pat_\w{22,}|glpat-[\w-]{20,}/,
  /xox[abeoprs]-[A-Za-z\d-]{10,}/,
  /AIza[\w-]{35}|ya29\.[\w-]{20,}/,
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
  /Bearer ([\w.~+/=-]{16,})/g,
  /(?:Signature|[?&]sig|X-Amz-Credential)=([\w%+/=-]{16,})/g,
  /hooks\.slack\.com\/services\/([\w/]{20,})/g,
  /-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----((?:[A-Za-z\d+/=\s\\:,]|-(?!-))+)/g,
  // Output comes a line at a time, so a key's body is known by the widths at which PEM and OpenSSH wrap it.
  /^(?=[A-Za-z\d+/]{64}(?:[A-Za-z\d+/]{6})?$)(?=(?:[^A-Z]*[A-Z]){8})(?=.*[g-z])(.+)/g,
];

const NAME_END =
  /(?:token|secret|pass(?:word|wd|phrase)?|pwd?|key|credentials?|pat)(?=(\\?["']?(?: ?= ?| ?: {0,32}|, ?(?=\\?["']))| {1,8}))/gi;
const NAME_LETTER = /[\w.-]/;
const LONGEST_NAME = 64;
const QUOTE = /\\?["']/y;
const BARE_VALUE = /[^\s\p{Cc},;&|"'`\\()[\]{}<>]{1,256}/uy;
const CODE = /^(\$|[A-Za-z_.]+(16|32|64)?)[([{]$/;
const METRIC = /[A-Za-z_][\w/.-]{0,64}(?:=|: ?)[-+]?\.?\d|[A-Za-z_/]{1,64} [-+]?\.?\d/y;

/** Where a text holds secrets that their form or their name gives away. */
export function secretSpans(text: string): Span[] {
  const spans = namedSpans(text);
  for (const form of FORMS) {
    for (let match = form.exec(text); match; match = form.exec(text)) {
      const [, secret = ""] = match;
      if (couldBeSecret(secret)) spans.push([form.lastIndex - secret.length, form.lastIndex]);
    }
  }
  return spans;
}

function namedSpans(text: string): Span[] {
  const spans: Span[] = [];
  for (let match = NAME_END.exec(text); match; match = NAME_END.exec(text)) {
    const end = NAME_END.lastIndex;
    const [, separator = ""] = match;
    const name = nameBefore(text, end);
    const isFlag = name.startsWith("-");
    if (!isFlag && (!/[=:]/.test(separator) || /^pass$/i.test(name))) continue;
    const start = end + separator.length;
    const span = quotedValue(text, start, name) ?? bareValue(text, start, name, separator);
    if (!span) continue;
    spans.push(span);
    NAME_END.lastIndex = span[1];
  }
  return spans;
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
  if (separator.includes(":") && /^(token|secret|credentials?)$/i.test(name) && !/\d/.test(value)) return undefined;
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
