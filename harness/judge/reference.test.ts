import { expect, test } from "vitest";
import { drawing, outcomeOf, printing } from "../../fixtures/unit/outcomes.ts";
import { learnDialect } from "../history/curve.ts";
import { agreementOf } from "./reference.ts";

function compare(outputs: string[], ignored: string[] = []) {
  const { reference, unsteady } = agreementOf(
    outputs.map((output) => outcomeOf(output)),
    learnDialect(outputs[0] ?? ""),
    ignored,
  );
  return [reference.metrics, unsteady, reference.hasFixedSteps];
}

test("a metric is compared only if every run agrees on it at every step", () => {
  const run = (noise: number) =>
    printing([1, 2], (step) => `loss=${step} norm=${step === 2 ? noise : 0} time=${noise}`);
  expect(compare([run(1), run(1), run(2)])).toEqual([["loss"], ["norm"], true]);
  expect(compare([printing([1], () => "loss=1 norm=1") + printing([2]), printing([1, 2])])).toEqual([
    ["loss"],
    ["norm"],
    true,
  ]);
});

test("a metric that one run prints at a step, and another does not, is unsteady", () => {
  const [both, one] = ["step=1 loss=1 norm=1\n", "step=1 loss=1\n"];
  const later = "step=2 loss=2 norm=2";
  expect([compare([both + later, one + later]), compare([one + later, both + later])]).toEqual(
    Array(2).fill([["loss"], ["norm"], true]),
  );
});

test("ranks may print in any order, and can be ignored together or singly", () => {
  expect(compare(["step=1 loss=1\nstep=1 loss=2", "step=1 loss=2\nstep=1 loss=1"])).toEqual([["loss"], [], true]);
  const ranked = "rank=0 step=1 loss=1 norm=1\nrank=1 step=1 loss=1 norm=1";
  expect(compare([ranked, ranked], ["norm", "loss on rank 1"])[0]).toEqual(["loss on rank 0"]);
});

test("steps are fixed if all runs have the same ones, or for a bar the same last one", () => {
  expect(compare([printing([1, 2, 3]), printing([1, 2, 3]), printing([1, 3])])).toEqual([
    ["loss"],
    ["the number of steps"],
    false,
  ]);
  expect(compare([drawing([1, 2, 4]), drawing([1, 3, 4])])).toEqual([["loss"], [], true]);
  expect(compare([drawing([1, 2, 4]), drawing([1, 2, 5])])[2]).toBe(false);
});

test("an artifact is compared only if every run wrote the same one", () => {
  const runs = ["a", "a", "b"].map((log) => outcomeOf("", { artifacts: { model: "m", log } }));
  expect(agreementOf(runs, learnDialect(""), [])).toMatchObject({
    reference: { artifacts: { model: "m" } },
    unsteady: ["log"],
  });
});
