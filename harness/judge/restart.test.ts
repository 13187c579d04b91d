import { expect, test } from "vitest";
import { drawing, outcomeOf, printing } from "../../fixtures/unit/outcomes.ts";
import { learnDialect } from "../history/curve.ts";
import { agreementOf } from "./reference.ts";
import { inspectRestart, type Outcome, type Reference } from "./restart.ts";

interface Case extends Partial<Outcome> {
  steady?: string;
  reference?: Partial<Reference>;
  isFinished?: boolean;
}

function inspect(
  output: string,
  { steady = printing([1, 2, 3, 4, 5]), reference, isFinished = false, ...more }: Case = {},
) {
  const dialect = learnDialect(steady);
  const agreed = { ...agreementOf([outcomeOf(steady)], dialect, []).reference, ...reference };
  return inspectRestart(outcomeOf(output, more, dialect), agreed, isFinished);
}

function problemOf(output: string, options?: Case): string {
  const { problem } = inspect(output, options);
  return problem ? `${problem.kind}: ${problem.evidence}` : "none";
}

const sound = printing([3, 4, 5]);
const model = { reference: { artifacts: { model: "same" } } };
const offAt =
  (wrong: number, name = "loss") =>
  (step: number) =>
    `${name}=${step === wrong ? 99 : step}`;

test("a sound restart says where it picked up, and how much was compared", () => {
  expect(inspect(sound, { ...model, artifacts: { model: "same" } })).toMatchObject({
    pickUp: 2,
    compared: 4,
    problem: undefined,
  });
  expect(inspect(sound, model)).toMatchObject({ compared: 3, problem: undefined });
  expect(inspect(printing([1, 2, 3, 4, 5])).pickUp).toBe(0);
  expect(inspect("", { isFinished: true })).toMatchObject({ pickUp: 5, compared: 0, problem: undefined });
});

test("no pick-up is known for a restart that failed, or a program that prints nothing", () => {
  expect([{ code: 1 }, { cutOff: "hang" as const }, { steady: "" }].map((more) => inspect(sound, more).pickUp)).toEqual(
    Array(3).fill(undefined),
  );
  expect(problemOf("", { steady: "" })).toBe("none");
});

test.for<[Case, string | RegExp]>([
  [{ code: 1 }, /^restart-failed: The restart exited with code 1$/],
  [{ code: -9, tail: "a\nb\n  last words" }, "was killed by signal 9: last words"],
  [
    { code: 1, tail: "KeyError: 1\n [rank10]: pickle.UnpicklingError: 2\nChildFailedError: 3\nan OSError" },
    /1: \[rank10\]: pickle.UnpicklingError: 2$/,
  ],
  [{ code: 1, tail: "KeyError: 1\nGoodbye" }, /: KeyError: 1$/],
  [{ code: 1, tail: "x".repeat(400) }, /: x{300}$/],
  [{ code: -9, cutOff: "hang" }, "hang: The restart stopped printing"],
  [{ code: -9, cutOff: "runaway" }, "wrong-steps: The restart ran on and on"],
  [{ ...model, artifacts: { model: "other" } }, "diverged: model differs"],
  [{ ...model, artifacts: { model: null } }, "diverged: model is missing"],
])("the ending %j is a problem", ([options, expected]) => {
  expect(problemOf(sound, options)).toMatch(expected);
});

test.for<[number[], string]>([
  [[4, 5, 6, 7], "ran 2 too many"],
  [[2, 3, 4], "ended at step 4"],
  [[-2, -1, 0], "ended at step 0"],
  [[2, 3, 5], "skipped step 4"],
  [[], "exited without running a step"],
])("the steps %j are wrong, unless undisturbed runs differ too", ([steps, what]) => {
  expect(problemOf(printing(steps))).toBe(`wrong-steps: The restart ${what}; the undisturbed run ends at step 5`);
  expect(problemOf(printing(steps), { reference: { hasFixedSteps: false } })).toBe("none");
});

test("a bar may drop frames, and a line may keep another rhythm after a restart", () => {
  expect(problemOf(drawing([2, 5]), { steady: drawing([1, 2, 3, 4, 5]) })).toBe("none");
  expect(problemOf(printing([4, 7, 8]), { steady: printing([2, 4, 6, 8]) })).toBe("none");
});

test("the first value that differs is named, unless its metric is not compared", () => {
  expect(inspect(printing([3, 4, 5], offAt(4)))).toMatchObject({
    compared: 1,
    problem: {
      kind: "diverged",
      metric: "loss",
      differsAt: 3,
      evidence: "loss differs at step 4: 4 undisturbed, 99 after the restart",
    },
  });
  expect(problemOf(printing([3, 4, 5], offAt(4)), { reference: { metrics: [] } })).toBe("none");
  expect(
    problemOf(
      printing([4, 5], () => "norm=1"),
      { steady: `step=1 norm=7\n${printing([4, 5])}` },
    ),
  ).toBe("none");
});

test("where ranks print without a name, each value must be one of the undisturbed run's", () => {
  const ranks = (...losses: number[]) => losses.map((loss) => `step=1 loss=${loss}\n`).join("");
  const steady = ranks(1, 2, 3, 4, 5, 6, 7, 8, 9);
  expect(problemOf(ranks(9, 1), { steady })).toBe("none");
  expect(problemOf(ranks(1, 0), { steady })).toContain("7 and 8 undisturbed, 1 and 0 after");
});

test.for([
  ["loss", [2, 4, 6], 4, "none"],
  ["loss", [2, 4, 6], 6, "diverged"],
  ["loss", [3, 4, 6], 4, "diverged"],
  ["final_val", [2, 4, 6], 4, "none"],
  ["lr_noise", [2, 4, 6], 4, "none"],
  ["mean_lr", [2, 4, 6], 4, "none"],
  ["val_loss", [2, 4, 6], 4, "diverged"],
  ["learning_rate", [2, 4, 6], 4, "diverged"],
] as const)("%s, printed at %j and off at %i, may be an average over fewer steps: %s", ([name, steps, wrong, kind]) => {
  const steady = printing([1, ...steps], offAt(0, name));
  expect(problemOf(printing([4, 6], offAt(wrong, name)), { steady })).toMatch(kind);
});

test("the first epoch after a restart may be an average, but not the first of the run", () => {
  const epochs = (steps: number[], wrong = 0) => printing(steps, offAt(wrong)).replaceAll("step", "epoch");
  expect(problemOf(epochs([2, 3], 2), { steady: epochs([1, 2, 3]) })).toBe("none");
  expect(problemOf(epochs([1, 2, 3], 1), { steady: epochs([1, 2, 3]) })).toMatch("diverged");
  expect(problemOf("loss: 9\nloss: 3", { steady: "loss: 1\nloss: 2\nloss: 3" })).toBe("none");
});

test("an average covers the steps since its own metric was last printed", () => {
  const run = (steps: number[], mean: number) =>
    printing(steps, (step) => `loss=${step}${step % 3 ? "" : ` mean=${mean}`}`);
  expect(problemOf(run([5, 6], 9), { steady: run([1, 2, 3, 4, 5, 6], 1) })).toBe("none");
  expect(problemOf(run([2, 3], 9), { steady: run([1, 2, 3], 1) })).toBe("none");
});

test("a bar may show a neighbouring step's number, and no other", () => {
  const shows = (loss: number, at = 4) =>
    problemOf(
      drawing([3, 4, 5, 6], (step) => (step === at ? loss : step)),
      { steady: drawing([1, 2, 3, 4, 5, 6]) },
    );
  expect([2, 3, 5, 6].map((loss) => shows(loss) === "none")).toEqual([false, true, true, false]);
  expect(shows(99, 3)).toBe("none");
});

test("a counter that starts again is lined up by its values, or else by its end", () => {
  const from = (first: number) => (step: number) => `loss=${first + step - 1}`;
  expect(inspect(printing([1, 2, 3], from(3)))).toMatchObject({ pickUp: 2, problem: undefined });
  expect(problemOf(printing([1, 2, 3, 4, 5], from(3)))).toMatch("ran 2 too many");
  expect(problemOf(printing([1, 2], from(3)))).toMatch("ended at step 4");
  expect(inspect(printing([1, 2], from(50)))).toMatchObject({ pickUp: 3, problem: { differsAt: 3 } });
  expect(inspect(printing([1, 2], (step) => `loss=${step === 1 ? 99 : 3}`)).pickUp).toBe(1);
  expect(inspect(printing([1, 2]), { reference: { metrics: [] } }).pickUp).toBe(3);
});

test("one metric that is alike everywhere does not line a counter up, and the start is tried first", () => {
  const run = (losses: number[]) =>
    printing(
      losses.map((_, index) => index + 1),
      (step) => `lr=1 loss=${losses[step - 1]}`,
    );
  expect(inspect(run([3, 4]), { steady: run([1, 2, 3, 4, 5]) }).pickUp).toBe(2);
  expect(inspect(run([7, 7]), { steady: run([7, 7, 7, 7]) }).pickUp).toBe(0);
});

test("ranks must pick up together, unless the undisturbed run shows one only later", () => {
  const rank = (number: number, steps: number[]) => printing(steps, (step) => `rank=${number} loss=${step}`);
  const restart = rank(1, [2, 3]) + rank(0, [3]);
  expect(problemOf(restart, { steady: rank(0, [1, 2, 3]) + rank(1, [1, 2, 3]) })).toBe(
    "ranks-disagree: The ranks picked up at different steps: rank 0 at step 3, rank 1 at step 2",
  );
  expect(problemOf(restart, { steady: rank(0, [3]) + rank(1, [1, 2, 3]) })).toBe("none");
});
