import { stripVTControlCharacters } from "node:util";
import type { Metrics } from "./events.ts";

export interface StepLine {
  step: number;
  metrics: Metrics;
}

const STEP_NAMES = ["global_step", "step", "training_iteration", "iteration", "iter", "round", "epoch"];
const LONGEST_LINE = 8192;
const NUMBER = String.raw`[-+]?(?:\d+\.?\d*(?:e[-+]?\d+)?|\.\d+(?:e[-+]?\d+)?|nan|inf(?:inity)?)`;
// One pattern covers JSON, Python dicts, `key=value` and `key: value`. The look-ahead keeps out times and versions.
const PAIR = new RegExp(
  String.raw`(?<![\w/.@-])([a-z_][\w/.@-]{0,99})["']?\s{0,8}[=:]\s{0,8}(?:tensor\(|np\.float\d+\()?["']?(${NUMBER})(?![\w:]|[.-]\d)`,
  "gi",
);
const SPACED_STEP = /\b(step|iter|iteration|epoch) {1,8}\[?(\d+)\b/gi;

/** The step and the numbers on one line of a program's output, if the line names a step. */
export function readStepLine(line: string): StepLine | undefined {
  if (line.length > LONGEST_LINE) return undefined;
  const text = stripVTControlCharacters(line);
  const values = new Map<string, number>();
  for (const [, name = "", value = ""] of [...text.matchAll(SPACED_STEP), ...text.matchAll(PAIR)]) {
    values.set(
      STEP_NAMES.includes(name.toLowerCase()) ? name.toLowerCase() : name,
      Number(value.replace(/inf(inity)?/i, "Infinity")),
    );
  }
  const stepName = STEP_NAMES.find((name) => Number.isInteger(values.get(name)));
  if (!stepName) return undefined;
  const step = values.get(stepName) as number;
  values.delete(stepName);
  // "Resumed from step 40" names a step without being one.
  if ([...values.keys()].every((name) => STEP_NAMES.includes(name))) return undefined;
  return { step, metrics: Object.fromEntries(values) };
}

const CLOCK_WORDS =
  /(^|[_/.-])(time|timestamp|runtime|elapsed|duration|eta|secs?|seconds?|ms|throughput|speed|[tfs]ps|mfu|t?flops|mem|memory|pid)($|[_/.-])|\/s$/i;

/** Clocks, speeds and memory differ between any two runs, so they say nothing about a resume. */
export const isClockMetric = (name: string): boolean => CLOCK_WORDS.test(name);
