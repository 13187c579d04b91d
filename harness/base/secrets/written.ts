import { isMaskable } from "./by-value.ts";
import { isBinary } from "./file-text.ts";
import { type Found, findSecrets, matchAt, type Span } from "./in-text.ts";
import { isRandom, isSureName } from "./names.ts";

const EXAMPLE =
  /example|change.?me|replace.?me|placeholder|dummy|redacted|(\b|_)(your|fake|here)(\b|_)|x{5}|\*{3}|\.{3}|…/i;
/** As in a format string or a template, or the name of a variable or of an entry in a vault. */
const REFERENCE =
  /\{[\w.[\]'"() :-]*\}|\{\{|\$[{(]|^[$%!*&]\w+%?$|%\(\w+\)s|<[\w |-]+>|^[A-Z]+(_[A-Z\d]+)+$|^[a-z-]+(\/[a-z_-]+)+$/;
const LABEL = /^(password|passwd|secret|[a-z_-]{0,24}(token|(api|access|secret|private)[_-]?key))$/i;
const VERSION = /^[~^<>=]*\d+\.\d+/;
const END_OF_LINE = /[ \t]*(#|\n|$)/y;

/**
 * Where a file spells a secret out. A mask costs a word, so it hides all that may be one. Here the cost is a file, so
 * code such as `token = tokenizer(x)`, references and examples do not count. In source code a value needs quotes.
 */
export function writtenSpans(text: string, isSource: boolean): Span[] {
  const inBinary = isBinary(text);
  const isSpelledOut = ({ span, name, isQuoted }: Found) => {
    const value = text.slice(...span);
    if (!isMaskable(value) || (inBinary && /[^ -~]/.test(value))) return false;
    if (isExample(value) || isLabel(value, name)) return false;
    if (name === undefined) return true;
    if (!isQuoted && (isSource || inBinary)) return isRandom(value) && /(\d.*){4}/.test(value);
    if (!isSureName(name)) return isMadeUp(value);
    if (isQuoted) return !isSource || !/\s/.test(value);
    // A vocabulary numbers its words, and prose goes on after one.
    if (/^\d+$/.test(value) && /["']: *$/.test(text.slice(Math.max(0, span[0] - 8), span[0]))) return false;
    return /\d/.test(value) || matchAt(END_OF_LINE, text, span[1]) !== "" || span[1] === text.length;
  };
  return findSecrets(text).flatMap((found) => (isSpelledOut(found) ? [found.span] : []));
}

function isExample(value: string): boolean {
  // A long random text holds short words by chance.
  if (isRandom(value) && !/example|x{8}/i.test(value)) return false;
  return EXAMPLE.test(value) || REFERENCE.test(value) || VERSION.test(value);
}

/** As in `API_KEY = "api_key"`, or `https://user:password@host`. */
function isLabel(value: string, name = ""): boolean {
  const letters = (text: string) => text.toLowerCase().replace(/[\s_.-]/g, "");
  return letters(name).includes(letters(value)) || LABEL.test(value);
}

/** Whether a value is no word of any language, and so is a secret under a name such as `token`. */
export function isMadeUp(value: string): boolean {
  return /^[^\s<>[\]]{12,}$/.test(value) && /[A-Za-z]/.test(value) && /\d|^[A-Za-z]{24,}$/.test(value);
}
