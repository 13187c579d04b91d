import { z } from "zod";
import { validate } from "../base/validate.ts";
import { type EventOf, eventsOf, type History } from "../history/events.ts";
import { isClockMetric } from "../history/step-line.ts";
import { attemptsOf } from "./counts.ts";
import { fail, inconclusive, pass, type Verdict } from "./verdict.ts";

const optionsSchema = z.strictObject({
  /** Compare only these. By default: all but clocks, speeds and memory. */
  metrics: z.array(z.string()).min(1).optional(),
  ignore: z.array(z.string()).default([]),
  /** Values agree when `|resumed - steady| <= absolute + relative * |steady|`. By default they must be equal. */
  tolerance: z
    .strictObject({ absolute: z.number().nonnegative().default(0), relative: z.number().nonnegative().default(0) })
    .prefault({}),
});

export type ResumeOptions = z.input<typeof optionsSchema>;
type Options = z.output<typeof optionsSchema>;
type Step = EventOf<"step">;

/** Did the interrupted run pick up from a checkpoint and then print what the steady run printed? */
export function checkResumesLike(resumed: History, steady: History, given: ResumeOptions = {}): Verdict {
  const options = validate(optionsSchema, given, "these comparison options");
  const expected = eventsOf(steady, "step");
  const actual = eventsOf(resumed, "step").sort((a, b) => a.attempt - b.attempt || a.step - b.step);
  return (
    checkEvidence(resumed, steady, options) ??
    checkPickUp(resumed, actual, expected) ??
    checkValues(actual, expected, options) ??
    checkSteps(actual, expected) ??
    summarise(actual, options)
  );
}

function checkEvidence(resumed: History, steady: History, options: Options): Verdict | undefined {
  if (eventsOf(steady, "run-ended")[0]?.status !== "Completed") return inconclusive("The steady run did not complete.");
  const printed = new Set(eventsOf(steady, "step").flatMap((event) => Object.keys(event.metrics)));
  if (printed.size === 0)
    return inconclusive('The steady run printed no steps. Print lines such as "step=12 loss=0.31".');
  const unknown = options.metrics?.find((name) => !printed.has(name));
  if (unknown)
    return inconclusive(`The steady run never printed "${unknown}". It printed: ${[...printed].join(", ")}.`);
  if (attemptsOf(resumed) < 2) {
    return inconclusive("The run was never restarted. Give fit a fault, and pass the steady run as the argument.");
  }
  const end = eventsOf(resumed, "run-ended")[0];
  if (!end) return inconclusive("The resumed run's history has no end.");
  if (end.status !== "Completed") return fail(`The resumed run ended ${end.status}: ${end.reason}`, "restart-failed");
}

// A seeded program that starts over matches on every value, so where it picked up is checked by itself.
function checkPickUp(resumed: History, actual: Step[], expected: Step[]): Verdict | undefined {
  const firstStep = expected.reduce((least, { step }) => Math.min(least, step), Infinity);
  const [pickUps, starts] = [firstStepOfAttempts(actual), eventsOf(resumed, "attempt-started")];
  let previous = firstStep;
  for (const [attempt, step] of pickUps) {
    if (attempt === 1) continue;
    const restored = starts.find((event) => event.attempt === attempt)?.restoredFiles;
    if (step <= firstStep && restored === 0) continue;
    if (step <= firstStep)
      return fail(`Attempt ${attempt} started over at step ${step} instead of resuming.`, "lost-work");
    if (step < previous) {
      return fail(
        `Attempt ${attempt} picked up at step ${step}, though an earlier one picked up at ${previous}.`,
        "lost-work",
      );
    }
    previous = step;
  }
  if (previous === firstStep && [...pickUps.keys()].some((attempt) => attempt > 1)) {
    return inconclusive(
      "No checkpoint had reached S3, so the run started over. Save under /opt/ml/checkpoints, or place the fault after the first save.",
    );
  }
}

function checkValues(actual: Step[], expected: Step[], options: Options): Verdict | undefined {
  const [steadyValues, printedValues] = [valuesByPlace(expected), valuesByPlace(actual)];
  const { absolute, relative } = options.tolerance;
  const isClose = (value: number, wanted: number) =>
    Number.isFinite(wanted) && Math.abs(value - wanted) <= absolute + relative * Math.abs(wanted);
  const lastAttempt = actual.at(-1)?.attempt;
  for (const event of actual) {
    const wanted = steadyValues.get(placeOf(event));
    for (const [name, value] of Object.entries(event.metrics)) {
      // Several ranks on one host print in any order, so any of their values will do.
      const candidates = wanted?.get(name);
      if (!candidates || candidates.has(value) || !isCompared(name, options)) continue;
      if ([...candidates].some((candidate) => isClose(value, candidate))) continue;
      const difference = `${name} differs at step ${event.step} on ${event.host}: steady ${shown(candidates)}, resumed ${value}`;
      if (event.attempt === 1) {
        return inconclusive(
          `${difference}, before any restart. Seed the program, set a tolerance, or ignore that metric.`,
        );
      }
      return fail(
        `${difference}. Attempt ${event.attempt} picked up at step ${firstStepOfAttempts(actual).get(event.attempt)}.`,
        "diverged",
      );
    }
    // A kill can fall between two lines of one step, so only the last attempt must print them all.
    const printed = printedValues.get(placeOf(event));
    const missing = [...(wanted?.keys() ?? [])].find((name) => isCompared(name, options) && !printed?.has(name));
    if (missing && event.attempt === lastAttempt) {
      return fail(
        `${missing} is missing at step ${event.step} on ${event.host}: steady ${shown(wanted?.get(missing))}, resumed nothing.`,
        "diverged",
      );
    }
  }
}

function checkSteps(actual: Step[], expected: Step[]): Verdict | undefined {
  const sorted = (events: Step[]) => [...new Set(events.map(({ step }) => step))].sort((a, b) => a - b);
  const [ran, wanted] = [sorted(actual), sorted(expected)];
  if (ran.length === 0) return fail("The resumed run printed no steps.", "wrong-steps");
  if (ran.at(-1) !== wanted.at(-1)) {
    return fail(
      `The resumed run ended at step ${ran.at(-1)}, and the steady run at step ${wanted.at(-1)}.`,
      "wrong-steps",
    );
  }
  const seen = new Set(ran);
  const pickUps = new Set(firstStepOfAttempts(actual).values());
  // A program that saves a step before printing it loses that one line to a kill.
  const skipped = wanted.find((step, index) => !seen.has(step) && !pickUps.has(wanted[index + 1] ?? Number.NaN));
  if (skipped !== undefined) return fail(`The resumed run skipped step ${skipped}.`, "wrong-steps");
  const steadySteps = new Set(wanted);
  const compared = actual.some((event) => event.attempt > 1 && steadySteps.has(event.step));
  if (!compared) return inconclusive("No step of the steady run was run after a restart. Place the fault earlier.");
}

function summarise(actual: Step[], options: Options): Verdict {
  const afterRestart = actual.filter((event) => event.attempt > 1);
  const names = new Set(
    afterRestart.flatMap((event) => Object.keys(event.metrics)).filter((name) => isCompared(name, options)),
  );
  if (names.size === 0) return inconclusive("No metric was left to compare after the restart.");
  const steps = new Set(afterRestart.map(({ step }) => step)).size;
  return pass(`Picked up at step ${afterRestart[0]?.step}, and ${steps} steps agree on ${[...names].join(", ")}.`);
}

const shown = (values: Iterable<number> = []) => [...values].slice(0, 8).join(" or ");

const placeOf = ({ host, step }: Step) => `${host} ${step}`;

function isCompared(name: string, { metrics, ignore }: Options): boolean {
  return !ignore.includes(name) && (metrics ? metrics.includes(name) : !isClockMetric(name));
}

function valuesByPlace(events: Step[]): Map<string, Map<string, Set<number>>> {
  const places = new Map<string, Map<string, Set<number>>>();
  for (const event of events) {
    const values = places.get(placeOf(event)) ?? new Map<string, Set<number>>();
    places.set(placeOf(event), values);
    for (const [name, value] of Object.entries(event.metrics))
      values.set(name, (values.get(name) ?? new Set()).add(value));
  }
  return places;
}

function firstStepOfAttempts(sorted: Step[]): Map<number, number> {
  const first = new Map<number, number>();
  for (const { attempt, step } of sorted) if (!first.has(attempt)) first.set(attempt, step);
  return first;
}
