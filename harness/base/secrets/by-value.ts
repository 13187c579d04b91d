import { matchAt, type Span } from "./in-text.ts";
import { spellingsOf } from "./spellings.ts";

// Masking a shorter value would also blank out unrelated text.
export const isMaskable = (secret: string): boolean => secret.length >= 6;
const SHORTEST_LINE = 16;

const NUMERIC = /^[-+]?[\d.]{1,17}(e[-+]?\d+)?$/i;
const IN_A_READING = /([\d.]|\b(step|epoch|iter|iteration|batch) |\d\/)$|\w["']?[=:] ?$/i;
const NUMBER_GOES_ON = /\.?\d|\/\d/y;
const REST_OF_A_METRIC = /[\w/.-]{0,64}["']?(?: ?[=:] ?| )[-+]?\.?\d/y;

/** A password such as "training", which may also be a part of a metric's name. */
export const isPlainWord = (secret: string): boolean => /^[A-Za-z][a-z_]{0,15}$/.test(secret);

/** Where a text holds these secrets, in any of their spellings. */
export function knownSpans(text: string, secrets: readonly string[]): Span[] {
  const spans: Span[] = [];
  for (const spelling of spellingsOfAll(secrets)) {
    for (let at = text.indexOf(spelling); at >= 0; at = text.indexOf(spelling, at + 1))
      if (!isEvidence(text, spelling, at)) spans.push([at, at + spelling.length]);
  }
  return spans;
}

/** Metrics are read from masked lines, so a weak password must not take a number or its name along. */
function isEvidence(text: string, secret: string, at: number): boolean {
  const end = at + secret.length;
  if (isPlainWord(secret)) return matchAt(REST_OF_A_METRIC, text, end) !== "";
  if (!NUMERIC.test(secret)) return false;
  if (/\D/.test(secret) || matchAt(NUMBER_GOES_ON, text, end)) return true;
  const before = text.slice(Math.max(0, at - 32), at);
  return IN_A_READING.test(before) && !/(pass\w*|secret|token|key)["']?[=:] ?$/i.test(before);
}

// A history masks each of its lines with the same list, which may grow meanwhile.
const prepared = new WeakMap<readonly string[], { secrets: string[]; spellings: string[] }>();

function spellingsOfAll(secrets: readonly string[]): string[] {
  const known = prepared.get(secrets);
  const isCurrent = known?.secrets.length === secrets.length && known.secrets.every((old, at) => old === secrets[at]);
  if (isCurrent) return known.spellings;
  const spellings = [...new Set(secrets.filter(isMaskable).flatMap(spellingsInOutput))];
  prepared.set(secrets, { secrets: [...secrets], spellings });
  return spellings;
}

function spellingsInOutput(secret: string): string[] {
  return [
    ...spellingsOf(secret).keys(),
    // As when a script prints a UTF-16 file.
    Buffer.from(secret, "utf16le").toString().replace(/\0$/, ""),
    // A secret of several lines is printed a line at a time.
    ...secret.split(/[\r\n]+/).filter(({ length }) => length >= SHORTEST_LINE),
  ];
}
