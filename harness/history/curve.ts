import { InputError, messageOf } from "../base/errors.ts";
import { isClockMetric, parseNumber, type Reading, readLine, untangle } from "./step-line.ts";

/** How one program counts its progress. It is learned from an undisturbed run, and then used for all its runs. */
export interface Dialect {
  /** `line` is for a program that prints numbers but no counter. */
  axis: "step" | "epoch" | "epoch and step" | "line";
  bars: boolean;
  formats: string[];
  metrics: string[];
  /** The source of the user's `--metrics`. */
  pattern?: string;
}

export interface Point {
  position: number;
  /** Where in the output its first line ends. */
  offset: number;
  /** Metric to its values: several, where ranks print without saying who they are. */
  values: Record<string, number[]>;
  ranks: number[];
}

const STEPS_IN_EPOCH = 1e7;
/** Of an undisturbed run, since a sweep holds all its restarts' values. A restart is read far enough to see it run away. */
const MOST_VALUES = 100_000;

export function labelOf(position: number, { axis }: Dialect): string {
  if (axis !== "epoch and step") return `${axis} ${position}`;
  return `epoch ${Math.floor(position / STEPS_IN_EPOCH)}, step ${position % STEPS_IN_EPOCH}`;
}

export function learnDialect(output: string, pattern?: string): Dialect {
  const all = [...outputReader(pattern, 2 * MOST_VALUES)(output)];
  if (all.reduce((sum, { metrics }) => sum + Object.keys(metrics).length, 0) > MOST_VALUES)
    throw new InputError("The program printed more than 100,000 metric values. Run fewer steps, or print less often.");
  const isCounted = ({ step, epoch }: Reading) => step !== undefined || epoch !== undefined;
  const lines = all.filter(({ format }) => format !== "progress bars");
  const bars = !lines.some(isCounted) && all.some(({ format }) => format === "progress bars");
  const readings = bars ? all.filter(({ format }) => format === "progress bars") : lines;
  const stepped = readings.filter(({ step }) => step !== undefined);
  const restartsEachEpoch = stepped.some(
    ({ step = 0, epoch = 0 }, index) =>
      step <= (stepped[index - 1]?.step ?? -1) && epoch > (stepped[index - 1]?.epoch ?? Infinity),
  );
  const epochs = new Set(readings.map(({ epoch }) => epoch).filter((epoch) => epoch !== undefined));

  let axis: Dialect["axis"] = epochs.size > 0 ? "epoch" : "line";
  if (stepped.length > 0 && stepped.length >= epochs.size)
    axis = restartsEachEpoch || (bars && epochs.size > 0) ? "epoch and step" : "step";
  // With no counter, a number that is printed once or twice is a setting and not a metric.
  const counts = new Map<string, number>();
  for (const name of readings.flatMap(({ metrics }) => Object.keys(metrics)))
    counts.set(name, (counts.get(name) ?? 0) + 1);
  const metrics = [...counts].filter(([, count]) => axis !== "line" || count > 2).map(([name]) => name);
  const formats = [
    ...new Set(readings.filter((reading) => axis === "line" || isCounted(reading)).map(({ format }) => format)),
  ];
  return { axis, bars, formats, metrics, pattern };
}

/** A run's output as points, in order of position. */
export function readCurve(output: string, dialect: Dialect): Point[] {
  const reader = new CurveReader(dialect);
  reader.add(output);
  return [...reader.points.values()].sort((a, b) => a.position - b.position);
}

/** Reads a run's output as it grows. Numbers without a counter belong to the step before them. */
export class CurveReader {
  readonly points = new Map<number, Point>();
  furthest = -Infinity;
  readonly #readingsIn: ReturnType<typeof outputReader>;
  readonly #wanted: Set<string>;
  #current?: Point;
  #loose: Reading[] = [];

  constructor(private readonly dialect: Dialect) {
    this.#readingsIn = outputReader(dialect.pattern, 4 * MOST_VALUES);
    this.#wanted = new Set(dialect.metrics);
  }

  /** Takes the next whole lines. */
  add(lines: string): void {
    const { dialect, points } = this;
    for (const found of this.#readingsIn(lines)) {
      const metrics = Object.entries(found.metrics).filter(([name]) => this.#wanted.has(name));
      if ((found.format === "progress bars") !== dialect.bars || metrics.length === 0) continue;
      const reading = { ...found, metrics: Object.fromEntries(metrics) };
      const position = dialect.axis === "line" ? points.size + 1 : positionOf(reading, dialect);
      if (position === undefined) {
        if (this.#current) this.#loose.push(reading);
        continue;
      }
      // Those that no further step follows are the closing summary.
      for (const earlier of this.#loose.splice(0)) addValues(this.#current as Point, earlier);
      this.#current = points.get(position) ?? {
        position,
        offset: found.offset,
        values: Object.create(null),
        ranks: [],
      };
      points.set(position, this.#current);
      addValues(this.#current, reading);
      this.furthest = Math.max(this.furthest, position);
    }
  }
}

function addValues({ ranks, values }: Point, { metrics, rank, format }: Reading): void {
  if (rank !== undefined && !ranks.includes(rank)) ranks.push(rank);
  for (const [name, value] of Object.entries(metrics)) {
    const key = rank === undefined ? name : `${name} on rank ${rank}`;
    // A bar is redrawn, and its last frame for a step is the true one.
    if (format === "progress bars" || !values[key]) values[key] = [value];
    else values[key].push(value);
  }
}

export const baseName = (metric: string): string => metric.replace(/ on rank \d+$/, "");

const finite = (value: number | undefined) => (Number.isFinite(value) ? value : undefined);

function positionOf({ step, epoch }: Reading, { axis }: Dialect): number | undefined {
  if (axis === "epoch and step") return finite(Math.floor(epoch ?? Number.NaN) * STEPS_IN_EPOCH + (step ?? Number.NaN));
  return finite(axis === "step" ? step : epoch);
}

/** Returns the function that reads the next lines of one output. Offsets count from its very beginning. */
function outputReader(
  pattern: string | undefined,
  mostValues: number,
): (lines: string) => Iterable<Reading & { offset: number }> {
  const read = pattern === undefined ? readLine : patternReader(pattern);
  // Keras prints "Epoch 3/10" on a line of its own, above that epoch's numbers.
  let heading: number | undefined;
  let [before, count] = [0, 0];
  return function* (lines) {
    for (const { 0: line, index } of lines.matchAll(/[^\r\n\b]+/g)) {
      for (const reading of untangle(line).flatMap((part) => read(part) ?? [])) {
        const names = Object.keys(reading.metrics);
        if (names.length === 0 && reading.step === undefined) heading = reading.epoch;
        // Hugging Face's closing summary divides the loss since the restart by all the steps.
        if (names.every(isClockMetric) || names.includes("train_runtime")) continue;
        count += names.length;
        if (count > mostValues) return;
        yield { ...reading, epoch: reading.epoch ?? heading, offset: before + index + line.length };
      }
    }
    before += lines.length;
  };
}

/** Named groups are metrics, apart from `step`, `epoch` and `rank`. Of plain groups, the first of several is the step. */
export function patternReader(source: string): (line: string) => Reading | undefined {
  let pattern: RegExp;
  try {
    pattern = new RegExp(source.replaceAll("(?P<", "(?<"));
  } catch (error) {
    throw new InputError(`--metrics is not a regular expression: ${messageOf(error)}`);
  }
  if (new RegExp(`${pattern.source}|`).exec("")?.length === 1)
    throw new InputError('--metrics needs groups, as in "it (?<step>\\d+) L (?<loss>\\S+)".');
  return (line) => {
    const match = pattern.exec(line.slice(0, 8192));
    if (!match) return undefined;
    const plain = match
      .slice(1)
      .map((text, index) => [index === 0 && match.length > 2 ? "step" : `value${index}`, text] as const);
    const texts = match.groups ? Object.entries(match.groups) : plain;
    const { step, epoch, rank, ...metrics } = Object.fromEntries(
      texts.flatMap(([name, text]) => (text ? [[name, parseNumber(text)]] : [])),
    );
    return { step, epoch, rank, metrics, format: "--metrics" };
  };
}
