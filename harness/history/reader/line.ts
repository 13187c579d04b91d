import { NUMBER, parseNumber } from "./numbers.ts";
import { BARS, type Format, LINES, type NamedValue, type Reading, sortValues } from "./reading.ts";

/** A longer line is a dump of data, and reading it would take long. */
export const LONGEST_LINE = 8192;

// Dates, times of day and places in source files, which loggers put before everything.
const STAMPS =
  /(?<![\d.])(?:\d{1,4}([-/])\d\d?\1\d{1,4}T?|\d\d?:\d\d:\d\d(?:[.,]\d+)?Z?)|(?<![\w.-])[\w.-]{1,80}\.(?:py|cc|cpp):\d+/g;
const RANK_TAG = /\[(?:\d+,|rank ?|default)(\d+)\](?=<std|:)|\[rank ?(\d+)\]/i;

const NAME = String.raw`(?<![\p{L}\d_/.@-])((?:(?:train|val|valid|test|eval|global) )?[\p{L}_][\p{L}\d_/.@-]{0,99})`;
// The look-ahead keeps out times, versions, hashes and file names.
const VALUE = String.raw`(${NUMBER})(%|[a-zµ]{1,5}(?:/[a-z]+)?)?(?![\p{L}\d_:]|[.-][\p{L}\d])`;
const BRACKETED = String.raw`(?:['"]?\]| ?\([^()\d]{1,12}\))?`;
/** Such as `tensor(`, `np.float32(` and `Array([`. */
const WRAPPER = String.raw`(?:[\w.]{1,20}\(){0,2}`;
/** One pattern covers JSON, Python dicts, `key=value` and `key: value`. */
const PAIR = new RegExp(
  String.raw`${NAME}${BRACKETED}["']?\s{0,24}[=:]\s{0,12}${WRAPPER}(?:\[([-+\d., e]{1,400})\]|["']?(?:(null|none)\b|${VALUE}))`,
  "giu",
);
/** "loss 0.83". Only a decimal counts, or any prose with a number would. */
const SPACED_PAIR = new RegExp(
  String.raw`${NAME} {1,8}(?=[-+]?[\d,]{1,20}(?:\.\d|e[-+]?\d)|nan\b|-?inf\b)${VALUE}`,
  "giu",
);
/** "Step 3", "Epoch: [3]", "iteration   10/ 100" and "Epoch(train) [1]". */
const SPACED_COUNTER =
  /(?<![\w/.-])((?:global[ _])?step|iteration|iter|it|epoch|ep|round|batch|update|episode|rank)(?:\([a-z]{1,9}\))?(?::? {0,12}\[ {0,12}| {1,12}#?)(\d{1,3}(?:,\d{3})+|\d+)\b(?![.-]\w)(?: ?\/ {0,12}\d+)?/gi;
/** Counts with no name: "[ 3/10]", "[3]", "3/10" and "[2, 2000]", and the "Train: 2" before one. */
const BARE_COUNT =
  /(?<=: )(\d+)(?= \[ *\d+\/)|\[ {0,12}(\d+)(?:, {1,12}(\d+))?\]|(?<![\w/.:=-])(?<![:=] )(\d+)\/ {0,12}\d+(?![\w/])/g;

const TQDM_FRAME = /(?<![\d/])(\d+)(?:\/\d+|[a-z]{2,9}) \[[\d:]+[<,][^\]]*\]/;
const RICH_FRAME = /━ +(\d+)\/\d+ \d+:\d\d:\d\d.*/;
const KERAS_FRAME = /^ *(\d+)\/(\d+) (?:[━ ]+|\[[=>.]+\] - |- )(?:ETA|\d+s|\d+:\d\d).*?(?= - [a-z_][\w/.]*: |$)/i;

/** Finds one kind of thing in a line, and blanks it out so that no later pattern reads it again. */
class Scanner {
  /** Where the first thing that was found begins. */
  firstAt = Infinity;

  constructor(private rest: string) {}

  take(pattern: RegExp): RegExpExecArray[] {
    const matches = [...this.rest.matchAll(pattern)];
    this.firstAt = Math.min(this.firstAt, matches[0]?.index ?? Infinity);
    this.rest = this.rest.replace(pattern, (found) => "\0".repeat(found.length));
    return matches;
  }
}

/** The numbers on one line, which has no colour codes. */
export function readLine(line: string): Reading | undefined {
  if (line.length > LONGEST_LINE || !/\d|nan|inf/i.test(line)) return undefined;
  const bar = TQDM_FRAME.exec(line) ?? RICH_FRAME.exec(line);
  if (bar) return readBar(line.slice(0, bar.index), bar[0], Number(bar[1]));
  const keras = KERAS_FRAME.exec(line);
  if (!keras) return readText(line);
  // Keras draws when it has time, so only an epoch's last frame is the same in each run.
  const last = keras[1] === keras[2] ? readText(line.slice(keras[0].length)) : undefined;
  return last && { ...last, format: "progress bars", isFrame: true };
}

function readText(line: string): Reading | undefined {
  const tag = RANK_TAG.exec(line);
  // LightGBM writes "valid_0's l2: 0.83".
  const text = line.replace(RANK_TAG, " ").replace(STAMPS, " ").replaceAll("'s ", "-");
  const scanner = new Scanner(text);
  const spacedCounters = scanner.take(SPACED_COUNTER).map(([, name = "", digits = ""]): NamedValue => {
    return [name, parseNumber(digits)];
  });
  const bareCounts = scanner.take(BARE_COUNT).flatMap((match) => match.slice(1).filter(Boolean).map(Number));
  const pairs = scanner.take(PAIR).flatMap(valuesOfPair);
  const spacedPairs = scanner.take(SPACED_PAIR).map(([, name = "", digits = "", unit]): NamedValue => {
    return [name, parseNumber(digits, unit)];
  });

  const { counters, values, rank } = sortValues([...spacedCounters, ...pairs, ...spacedPairs]);
  addBareCounts(counters, bareCounts);
  if (values.length === 0 && Object.keys(counters).length === 0) return undefined;
  return {
    source: LINES,
    label: wordsIn(text.slice(0, scanner.firstAt)),
    counters,
    values,
    rank: rank ?? (tag ? Number(tag[1] ?? tag[2]) : undefined),
    format: formatOf(text),
  };
}

function valuesOfPair([, name = "", list, nothing, digits = "", unit]: RegExpExecArray): NamedValue[] {
  if (nothing) return [[name, null]];
  if (list === undefined) return [[name, parseNumber(digits, unit)]];
  const items = list.split(/[, ]+/).filter(Boolean);
  return items.map((item, index) => [items.length === 1 ? name : `${name}[${index}]`, Number(item)]);
}

/** Of two counts the outer one is the epoch. */
function addBareCounts(counters: Reading["counters"], counts: number[]): void {
  const [outer, inner] = counts;
  if (outer === undefined) return;
  const hasEpoch = "epoch" in counters;
  if (inner !== undefined && !hasEpoch) counters.epoch = outer;
  counters.count = hasEpoch ? outer : (inner ?? outer);
}

/** A bar's values stand after its rate. One with none is loading or saving something, as far as can be told. */
function readBar(description: string, frame: string, count: number): Reading {
  const title = description.replace(/ *\d*%\|.*$|[|━ ]+$/, "");
  const head = readText(title);
  const { counters, values } = sortValues([...frame.matchAll(PAIR)].flatMap(valuesOfPair));
  return {
    source: BARS,
    label: head?.label ?? wordsIn(title),
    counters: { ...counters, ...head?.counters, count },
    values: [...(head?.values ?? []), ...values],
    rank: head?.rank,
    total: Number(/\d\/(\d+)/.exec(frame)?.[1]) || undefined,
    format: "progress bars",
    isFrame: true,
  };
}

/** A word with a digit in it is a name or an id, which may change from run to run. */
function wordsIn(text: string): string {
  const words = text.match(/[\p{L}\d]+/gu) ?? [];
  return words
    .filter((word) => !/\d/.test(word))
    .slice(-8)
    .join(" ");
}

function formatOf(text: string): Format {
  if (/^\[\d+\]\t/.test(text)) return "boosting rounds";
  if (text.includes('{"')) return "JSON lines";
  if (text.includes("{'")) return "Python dicts";
  return /\w=/.test(text) ? "key=value" : "key: value";
}

/** Parts what ran together: text after a bar's frame, or two processes' lines, whose line ends were written apart. */
export function untangle(line: string): string[] {
  if (line.length > LONGEST_LINE) return [line];
  const bar = TQDM_FRAME.exec(line);
  const barEnd = bar ? bar.index + bar[0].length : line.length;
  if (line.slice(barEnd).trim()) return [line.slice(0, barEnd), ...untangle(line.slice(barEnd))];
  const opening = /^\D{3,40}(?=\d)/.exec(line)?.[0];
  if (!opening) return [line];
  return line.split(new RegExp(`(?<=[\\d}\\]])(?=${opening.replace(/\W/g, "\\$&")}\\d)`));
}
