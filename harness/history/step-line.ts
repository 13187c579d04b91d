import { stripVTControlCharacters } from "node:util";
import type { Metrics } from "./events.ts";

export interface StepLine {
  step: number;
  metrics: Metrics;
}

/** The numbers on one line of a program's output. */
export interface Reading {
  step?: number;
  epoch?: number;
  rank?: number;
  metrics: Metrics;
  format:
    | "JSON lines"
    | "Python dicts"
    | "key=value"
    | "key: value"
    | "progress bars"
    | "boosting rounds"
    | "--metrics";
}

const STEP_NAMES = ["global_step", "step", "training_iteration", "iteration", "iter", "round", "batch"];
const COUNTER_NAMES = [...STEP_NAMES, "epoch", "rank"];
const LONGEST_LINE = 8192;
const NUMBER = String.raw`[-+]?(?:\d+(?:\.\d*)?(?:e[-+]?\d+)?|\.\d+(?:e[-+]?\d+)?|nan|inf(?:inity)?)`;
// The look-ahead keeps out times, dates, versions and numbers with a unit.
const VALUE = String.raw`(${NUMBER})(?![\w:]|[.-]\d)`;
const NAME = String.raw`(?<![\w/.@-])([a-z_][\w/.@-]{0,99})`;
// One pattern covers JSON, Python dicts, `key=value` and `key: value`.
const PAIR = new RegExp(String.raw`${NAME}["']?\s{0,8}[=:]\s{0,8}(?:tensor\(|np\.float\d+\()?["']?${VALUE}`, "gi");
const SPACED_COUNTER = /\b(step|iter|iteration|epoch|round|batch|rank) {1,8}\[?(\d+)\b(?!\.\d)/gi;
/** "iter 20: loss 0.83, val loss 0.91". Only a decimal counts, or any prose with a number would. */
const SPACED_PAIR = new RegExp(
  String.raw`(?<![\w/.@-])((?:(?:train|val|test|eval) )?[a-z_]\w{0,99}) {1,8}(?=[-+]?\d+[.e]|nan\b)${VALUE}`,
  "gi",
);
const ROUND = /^\[(\d+)\]\t/;
const BAR = /(?<!\d)(\d+)\/\d+ (?:\[[\d:]+[<,][^\]]*\]|\d+:\d\d:\d\d.*)/;
const RANK_TAG = /^\[(?:\d+,|rank)(\d+)\]/;
const NOTICE = /\b(resum\w+|restor\w+|loaded|loading|continuing)\b(?![=:'"])/i;

export const parseNumber = (text: string): number => Number(text.replace(/inf(inity)?/i, "Infinity"));

export function readLine(line: string): Reading | undefined {
  if (line.length > LONGEST_LINE || !/\d|nan|inf/i.test(line)) return undefined;
  const text = stripVTControlCharacters(line);
  // "Resumed at step=40, loss=0.3" names a step without being one.
  if (NOTICE.test(text)) return undefined;
  const round = ROUND.exec(text);
  const bar = round ? null : BAR.exec(text);
  const values = new Map<string, number>();
  const counters = bar ? [...text.slice(0, bar.index).matchAll(SPACED_COUNTER)] : [...text.matchAll(SPACED_COUNTER)];
  const spaced = counters.length > 0 && !bar ? text.matchAll(SPACED_PAIR) : [];
  // LightGBM writes "valid_0's l2: 0.83".
  const pairs = (bar?.[0] ?? text).replaceAll("'s ", "-").matchAll(PAIR);
  for (const [, name = "", value = ""] of [...counters, ...spaced, ...pairs]) {
    values.set(COUNTER_NAMES.includes(name.toLowerCase()) ? name.toLowerCase() : name, parseNumber(value));
  }

  const take = (name: string | undefined) => {
    const value = values.get(name ?? "");
    values.delete(name ?? "");
    return value;
  };
  const named = take(STEP_NAMES.find((name) => Number.isInteger(values.get(name))));
  const counted = round?.[1] ?? bar?.[1];
  const [epoch, rank] = [
    take("epoch"),
    take("rank") ?? (RANK_TAG.test(text) ? Number(RANK_TAG.exec(text)?.[1]) : undefined),
  ];
  const step = counted === undefined ? named : Number(counted);
  if (values.size === 0 && epoch === undefined) return undefined;
  return {
    step,
    epoch,
    rank,
    metrics: Object.fromEntries(values),
    format: round ? "boosting rounds" : bar ? "progress bars" : formatOf(text),
  };
}

function formatOf(text: string): Reading["format"] {
  if (text.includes('{"')) return "JSON lines";
  if (text.includes("{'")) return "Python dicts";
  return /\w=/.test(text) ? "key=value" : "key: value";
}

/** The step and the numbers on a line, if it names a step. A bar's numbers lag its count, so it is not one. */
export function readStepLine(line: string): StepLine | undefined {
  const reading = readLine(line);
  if (!reading || reading.format === "progress bars" || Object.keys(reading.metrics).length === 0) return undefined;
  const { step, epoch, metrics } = reading;
  if (step !== undefined) return { step, metrics: epoch === undefined ? metrics : { ...metrics, epoch } };
  return Number.isInteger(epoch) ? { step: epoch as number, metrics } : undefined;
}

/** Parts what ran together: text after a bar's frame, or two processes' lines, whose line ends were written apart. */
export function untangle(line: string): string[] {
  if (line.length > LONGEST_LINE) return [line];
  const bar = BAR.exec(line);
  const barEnd = bar ? bar.index + bar[0].length : line.length;
  if (line.slice(barEnd).trim()) return [line.slice(0, barEnd), ...untangle(line.slice(barEnd))];
  const opening = /^\D{3,40}(?=\d)/.exec(line)?.[0];
  if (!opening) return [line];
  return line.split(new RegExp(`(?<=[\\d}\\]])(?=${opening.replace(/\W/g, "\\$&")}\\d)`));
}

const CLOCK_WORDS =
  /(^|[_/. -])(time|timestamp|runtime|elapsed|duration|took|eta|dt|secs?|seconds?|ms|throughput|speed|[tfs]ps|mfu|t?flops|mem|memory|pid|v_num)($|[_/. -])|\/s$/i;

/** Clocks, speeds and memory differ between any two runs, so they say nothing about a resume. */
export const isClockMetric = (name: string): boolean => CLOCK_WORDS.test(name.replace(/([a-z])([A-Z])/g, "$1_$2"));
