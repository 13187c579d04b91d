/**
 * A value as Python's `json` module sees it. An int is a `bigint` and a float is a `number`, because Python spells
 * `1` and `1.0` differently, and a dict is a `Map`, because Python keeps numeric-looking keys in their order.
 */
export type PythonValue = null | boolean | bigint | number | string | PythonValue[] | PythonDict;
export type PythonDict = Map<string, PythonValue>;

const TOKEN =
  /[ \t\n\r]*("(?:[^"\\]|\\.)*"|-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][-+]?\d+)?|null|true|false|NaN|-?Infinity|[[\]{}:,]|$)/y;

/** `json.loads`. Throws a `SyntaxError` where Python raises. */
export function loads(text: string): PythonValue {
  let position = 0;
  let token = "";
  const advance = () => {
    const taken = token;
    TOKEN.lastIndex = position;
    const match = TOKEN.exec(text);
    if (!match) throw new SyntaxError(`not JSON at offset ${position}`);
    token = match[1] as string;
    position = TOKEN.lastIndex;
    return taken;
  };
  const expect = (wanted: string) => {
    if (advance() !== wanted) throw new SyntaxError(`expected "${wanted}" before offset ${position}`);
  };
  const items = <Item>(close: string, item: () => Item): Item[] => {
    const found: Item[] = [];
    while (token !== close) {
      if (found.length > 0) expect(",");
      found.push(item());
    }
    advance();
    return found;
  };
  const member = (): [string, PythonValue] => {
    const key = value();
    if (typeof key !== "string") throw new SyntaxError(`expected a key before offset ${position}`);
    expect(":");
    return [key, value()];
  };
  const value = (): PythonValue => {
    const first = advance();
    if (first === "[") return items("]", value);
    if (first === "{") return new Map(items("}", member));
    if (/^-?\d+$/.test(first)) return BigInt(first);
    return /^(NaN|-?Infinity)$/.test(first) ? Number(first) : JSON.parse(first);
  };

  advance();
  const parsed = value();
  expect("");
  return parsed;
}

/** `json.dumps(value, sort_keys=True, separators=(",", ":"))`. */
export function dumps(value: PythonValue): string {
  if (typeof value === "string") {
    return JSON.stringify(value).replace(/[\u007f-\uffff]/g, (unit) => `\\u${hex(unit.charCodeAt(0), 4)}`);
  }
  if (typeof value === "number" && Number.isFinite(value)) return floatText(value);
  if (Array.isArray(value)) return `[${value.map(dumps).join(",")}]`;
  if (value instanceof Map)
    return `{${sortedItems(value)
      .map(([key, inner]) => `${dumps(key)}:${dumps(inner)}`)
      .join(",")}}`;
  return String(value);
}

/** `str(value)`. */
export const str = (value: PythonValue): string => (typeof value === "string" ? value : repr(value));

/** `bool(value)`. */
export function isTruthy(value: PythonValue | undefined): boolean {
  if (value instanceof Map) return value.size > 0;
  return Array.isArray(value) ? value.length > 0 : Boolean(value) || Number.isNaN(value);
}

/** Python orders text by code point, and JavaScript by UTF-16 unit. UTF-8 bytes order as code points do. */
export function sortedItems(dict: PythonDict): [string, PythonValue][] {
  return [...dict].sort(([a], [b]) => Buffer.compare(Buffer.from(a), Buffer.from(b)));
}

function repr(value: PythonValue): string {
  if (value === null) return "None";
  if (typeof value === "boolean") return value ? "True" : "False";
  if (typeof value === "bigint") return String(value);
  if (typeof value === "number") return floatText(value);
  if (typeof value === "string") return quoted(value);
  if (Array.isArray(value)) return `[${value.map(repr).join(", ")}]`;
  return `{${[...value].map(([key, inner]) => `${quoted(key)}: ${repr(inner)}`).join(", ")}}`;
}

function floatText(value: number): string {
  if (Number.isNaN(value)) return "nan";
  if (!Number.isFinite(value)) return value > 0 ? "inf" : "-inf";
  if (Object.is(value, -0)) return "-0.0";
  const [digits, exponent = "+0"] = value.toExponential().split("e");
  if (Number(exponent) < -4 || Number(exponent) >= 16)
    return `${digits}e${exponent[0]}${exponent.slice(1).padStart(2, "0")}`;
  return Number.isInteger(value) ? `${value}.0` : String(value);
}

const SHORT_ESCAPES: Record<string, string> = { "\\": "\\\\", "\n": "\\n", "\r": "\\r", "\t": "\\t", " ": " " };

function quoted(text: string): string {
  const quote = text.includes("'") && !text.includes('"') ? '"' : "'";
  const escaped = text.replace(/[\\\p{C}\p{Z}]/gu, (character) => {
    const code = character.codePointAt(0) as number;
    return (
      SHORT_ESCAPES[character] ??
      (code < 0x100 ? `\\x${hex(code, 2)}` : code < 0x10000 ? `\\u${hex(code, 4)}` : `\\U${hex(code, 8)}`)
    );
  });
  return quote + escaped.replaceAll(quote, `\\${quote}`) + quote;
}

const hex = (code: number, width: number) => code.toString(16).padStart(width, "0");
