type Escaping = (text: string) => string;

const NOT_ASCII = /[^\0-\x7e]/g;

const hex = (code: number, digits: number) => code.toString(16).padStart(digits, "0");
const lowerUnit = (unit: string) => `\\u${hex(unit.charCodeAt(0), 4)}`;
const upperUnit = (unit: string) => `\\u${hex(unit.charCodeAt(0), 4).toUpperCase()}`;

const json: Escaping = (text) => JSON.stringify(text).slice(1, -1);
const python: Escaping = (text) => text.replace(/['\\]/g, "\\$&").replaceAll("\n", "\\n");
// The round trip replaces half a surrogate pair, which cannot be encoded.
const url: Escaping = (text) => encodeURIComponent(Buffer.from(text).toString());
const strictUrl: Escaping = (text) =>
  url(text).replace(/[!'()*]/g, (sign) => `%${hex(sign.charCodeAt(0), 2).toUpperCase()}`);

/** Python and YAML write each letter with the shortest of `\x`, `\u` and `\U`. */
function byCodePoint(text: string, inCase: Escaping): string {
  return text.replace(/[^\0-\x7e]/gu, (letter) => {
    const code = letter.codePointAt(0) as number;
    const [mark, digits] = code < 0x100 ? ["x", 2] : code < 0x10000 ? ["u", 4] : ["U", 8];
    return `\\${mark}${inCase(hex(code, digits))}`;
  });
}

/** A program takes `user:password` or `Bearer token` apart, and may print the second part alone. */
export const secondPartOf = (secret: string): string | undefined =>
  /^(?:[^\s:]+:(?!\/\/)|(?:bearer|basic|token) )(.+)/is.exec(secret)?.[1];

/** How programs write a text inside another. Stored replays name these, so none may be renamed or changed. */
const ESCAPINGS: Record<string, Escaping> = {
  json,
  "json-ascii": (text) => json(text).replace(NOT_ASCII, lowerUnit),
  "json-upper": (text) => json(text).replace(NOT_ASCII, upperUnit),
  "json-slash": (text) => json(text).replaceAll("/", "\\/"),
  "json-ascii-slash": (text) => json(text).replace(NOT_ASCII, lowerUnit).replaceAll("/", "\\/"),
  "json-go": (text) => json(text).replace(/[<>&]/g, lowerUnit),
  "json-gson": (text) => json(text).replace(/[<>&=']/g, lowerUnit),
  "json-dotnet": (text) => text.replace(/./gs, (unit) => (/[^\0-\x7e]|["&'+<>`]/.test(unit) ? upperUnit : json)(unit)),
  python,
  "python-ascii": (text) => byCodePoint(python(text), (digits) => digits),
  "python-bytes": (text) => byCodePoint(python(Buffer.from(text).toString("latin1")), (digits) => digits),
  yaml: (text) => byCodePoint(json(text), (digits) => digits.toUpperCase()),
  "yaml-single": (text) => text.replaceAll("'", "''"),
  csv: (text) => text.replaceAll('"', '""'),
  shell: (text) => text.replaceAll("'", `'"'"'`),
  url,
  "url-strict": strictUrl,
  "url-path": (text) => strictUrl(text).replaceAll("%2F", "/"),
  "url-form": (text) => strictUrl(text).replaceAll("%20", "+"),
};

/** A logger may escape a text that was escaped already. */
const OUTER = ["json", "json-ascii", "python"];
const RECIPES = [
  [],
  ...Object.keys(ESCAPINGS).map((name) => [name]),
  ...OUTER.flatMap((outer) => Object.keys(ESCAPINGS).map((inner) => [inner, outer])),
];

/** Each way in which a secret may be written, with the shortest recipe that gives it. */
export function spellingsOf(secret: string): Map<string, string[]> {
  const spellings = new Map<string, string[]>();
  for (const recipe of /^[\w.-]*$/.test(secret) ? [[]] : RECIPES) {
    const spelling = spell(secret, recipe);
    if (!spellings.has(spelling)) spellings.set(spelling, recipe);
  }
  return spellings;
}

export function spell(secret: string, recipe: readonly string[]): string {
  return recipe.reduce((text, name) => (ESCAPINGS[name] as Escaping)(text), secret);
}

export const isEscaping = (name: string): boolean => Object.hasOwn(ESCAPINGS, name);
