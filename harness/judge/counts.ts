import { InputError } from "../base/errors.ts";
import { attemptsOf, eventsOf, type History } from "../history/events.ts";
import { rising } from "./series/samples.ts";
import { fail, inconclusive, pass, type Verdict } from "./verdict.ts";

export interface Iterations {
  /** Where the run ended. */
  total?: number;
  /** How many the last attempt ran. */
  sinceRestore?: number;
}

/** A trainer's iterations are its committed reports. Any other program's are the steps that it printed. */
export function checkIterations(history: History, expected: Iterations): Verdict {
  const names = (["total", "sinceRestore"] as const).filter((name) => expected[name] !== undefined);
  if (names.length === 0) throw new InputError("Say what to expect: { total }, { sinceRestore } or both.");
  const actual = iterationsOf(history);
  if (!actual) return inconclusive('No iteration was seen. Call report, or print lines such as "step=12 loss=0.31".');
  const describe = (counts: Iterations) => names.map((name) => `${name} ${counts[name]}`).join(", ");
  if (names.every((name) => actual[name] === expected[name])) return pass(`The iterations are ${describe(actual)}.`);
  return fail(`Expected ${describe(expected)}, but the iterations are ${describe(actual)}.`, "wrong-steps");
}

function iterationsOf(history: History): Iterations | undefined {
  const reported = eventsOf(history, "iteration").at(-1);
  if (reported) return { total: reported.iteration, sinceRestore: reported.sinceRestore };
  const steps = eventsOf(history, "step");
  const lastAttempt = attemptsOf(history);
  const numbers = new Set(steps.filter(({ attempt }) => attempt === lastAttempt).map(({ step }) => step));
  const total = [...numbers].reduce((most, step) => Math.max(most, step), steps.at(-1)?.step ?? 0);
  return steps.length > 0 ? { total, sinceRestore: numbers.size } : undefined;
}

export function checkAttempts(history: History, expected: number): Verdict {
  const attempts = attemptsOf(history);
  if (attempts === 0) return inconclusive("No attempt was started.");
  return attempts === expected
    ? pass(`Attempts: ${attempts}.`)
    : fail(`Expected ${expected} attempts, but there were ${attempts}.`);
}

/** Judges what the store holds, not what the program believes. A name's first number is its iteration. */
export function checkRetention(history: History, expected: number | readonly number[]): Verdict {
  const found = eventsOf(history, "checkpoints-found").at(-1);
  if (!found)
    return inconclusive("The checkpoint folder was not listed. Give the job `spot: true` or a `checkpointUri`.");
  // A pointer such as `latest` is no checkpoint, and several files can make up one.
  const iterations = rising([...new Set(found.names.flatMap((name) => /\d+/.exec(name)?.[0] ?? []).map(Number))]);
  const holds = `the store holds ${found.names.join(", ") || "nothing"}`;
  const [agrees, wanted] =
    typeof expected === "number"
      ? [iterations.length === expected, `${expected} checkpoints`]
      : [String(iterations) === String(rising([...expected])), `the checkpoints of ${expected.join(", ")}`];
  return agrees ? pass(`As expected, ${holds}.`) : fail(`Expected ${wanted}, but ${holds}.`);
}
