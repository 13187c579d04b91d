/** How the numbers were written. It is shown to people, and decides nothing. */
export type Format =
  | "JSON lines"
  | "Python dicts"
  | "key=value"
  | "key: value"
  | "tables"
  | "progress bars"
  | "boosting rounds"
  | "--metrics"
  | "CSV"
  | "TensorBoard"
  | "reports"
  | "the optimizer's updates";

/** A `null` value was printed as `null` or `None`. */
export type NamedValue = [name: string, value: number | null];

/** The numbers of one line, table or row. Whether it is a step shows only beside the others. */
export interface Reading {
  /** Readings of one source are in step with each other: the printed lines, the bars, or one metric file. */
  source: string;
  /** A metric file with its folders, which is its source where a run has several files of one name. */
  longSource?: string;
  /** The words before the first number, which tell a test line from a training line. */
  label: string;
  /** What may say how far the run is: `epoch`, `step`, `iter`, or `count` for a bare `[3/10]`. */
  counters: Record<string, number>;
  values: NamedValue[];
  rank?: number;
  format: Format;
  /** One drawing of something that is redrawn, so that a later one may replace it. */
  isFrame?: boolean;
  /** What a bar counts up to. */
  total?: number;
}

/** Of one source of an undisturbed run, since a sweep holds all its restarts' values. */
export const MOST_VALUES = 100_000;

/** A step with no value counts as one, since it takes as much memory. */
export const countValues = (readings: Reading[]): number =>
  readings.reduce((sum, { values, counters }) => sum + (values.length || Math.min(1, Object.keys(counters).length)), 0);

export const LINES = "lines";
export const BARS = "bars";
export const UPDATES = "updates";

/** In order of preference, where a line has several. */
export const STEP_COUNTERS = [
  "global_step",
  "total_timesteps",
  "num_updates",
  "step",
  "steps",
  "training_iteration",
  "iteration",
  "iterations",
  "iter",
  "it",
  "update",
  "round",
  "episode",
  "batch",
  "batch_idx",
  "count",
];

/** `train/global_step` and `Global step` are `global_step`. */
export function counterName(name: string): string | undefined {
  const plain = name.toLowerCase().replace(/^.*\//, "").replace(/^_/, "").replace(" ", "_");
  if (plain === "epoch" || plain === "ep") return "epoch";
  return plain !== "count" && STEP_COUNTERS.includes(plain) ? plain : undefined;
}

/** Sorts named numbers into counters, the rank and values. */
export function sortValues(named: NamedValue[]): Pick<Reading, "counters" | "values" | "rank"> {
  const counters: Record<string, number> = {};
  const values: NamedValue[] = [];
  let rank: number | undefined;
  for (const [name, value] of named) {
    const counter = counterName(name);
    const isWhole = Number.isSafeInteger(value);
    if (counter && (isWhole || (counter === "epoch" && Number.isFinite(value)))) counters[counter] ??= value as number;
    else if (isWhole && /^((global|local)[_ ])?rank$/i.test(name)) rank ??= value as number;
    else values.push([name, value]);
  }
  return { counters, values, rank };
}

/** Lines of one shape are the same line of the program, printed again. */
export const shapeOf = ({ label, counters }: Reading): string => `${label}|${Object.keys(counters).sort()}`;

export const namesOf = ({ values }: Reading): string => [...new Set(values.map(([name]) => name))].sort().join();

/** A shape together with the names of its values. */
export const formOf = (reading: Reading): string => `${shapeOf(reading)}|${namesOf(reading)}`;
