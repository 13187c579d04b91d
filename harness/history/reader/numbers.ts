const THOUSANDS = String.raw`[1-9]\d{0,2}(?:,\d{3}){1,6}(?!\d)(?:\.\d+)?`;
const DECIMAL_COMMA = String.raw`\d+,\d+(?=\s|$|;)`;
const PLAIN = String.raw`(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?`;

/** A number as programs print one. Use it with the `i` flag. */
export const NUMBER = `[-+]?(?:${THOUSANDS}|${DECIMAL_COMMA}|${PLAIN}|nan|inf(?:inity)?)`;

const WHOLE_TEXT = new RegExp(`^(${NUMBER}) ?(%|[a-zµ]{1,5})?$`, "i");
const HAS_THOUSANDS = new RegExp(`^[-+]?${THOUSANDS}$`);
const EXPONENTS: Record<string, number> = { k: 3, K: 3, M: 6, G: 9, B: 9 };

/** `1,140.37`, `0,5` or `-inf`. The unit `k`, `M`, `G` or `B` multiplies, and any other is dropped. */
export function parseNumber(text: string, unit = ""): number {
  const digits = HAS_THOUSANDS.test(text) ? text.replaceAll(",", "") : text.replace(",", ".");
  const exponent = Object.hasOwn(EXPONENTS, unit) && !/[a-z]/i.test(digits) ? `e${EXPONENTS[unit]}` : "";
  return Number(digits.replace(/inf(inity)?/i, "Infinity") + exponent);
}

/** The number that a cell of a table holds, if it holds nothing else. */
export function numberIn(cell: string): number | undefined {
  const [, text, unit] = WHOLE_TEXT.exec(cell.trim()) ?? [];
  return text === undefined ? undefined : parseNumber(text, unit);
}
