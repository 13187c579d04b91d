import { expect, test } from "vitest";
import { inRestarts, type Program, sweep, verdictOf } from "../../../fixtures/unit/simulated.ts";
import { inspectUpdates, momentAt, updatesFrom } from "../../../fixtures/unit/updates.ts";
import type { Fingerprint } from "../../history/inside.ts";
import { gridOf } from "../../report/grid.ts";

const driftingBy = (gap: number) => (index: number) => index > 5 && { model: momentAt(index).model + gap };

test("a sound restart is placed by its weights, and matches at each update", () => {
  const { problem, lost, overlaps, answers } = inspectUpdates([updatesFrom(5)], { isOtherRun: true });
  expect({ problem, lost }).toEqual({ problem: undefined, lost: [] });
  expect(answers.filter(({ source }) => source !== "printed")).toMatchObject([
    { source: "seam", is: "same", isLearned: true },
    { source: "live", is: "same", isExact: true, steps: [5, 6, 7] },
  ]);
  expect(overlaps.map(gridOf).flatMap(({ rows }) => rows.flatMap(({ isSame }) => isSame))).toEqual(
    Array(15).fill(true),
  );
});

test("it says after which update the weights part, and the grid shows what came first", () => {
  const { problem, overlaps } = inspectUpdates([
    updatesFrom(5, (index) => ({ "opt.exp_avg": undefined, ...driftingBy(-10.6)(index) })),
  ]);
  expect(problem).toMatchObject({ subject: "weights", keys: ["model"], after: 6, share: expect.closeTo(0.1) });
  expect(overlaps.map(gridOf)[0]?.rows.slice(0, 2)).toEqual([
    { part: "weights", isSame: [true, false, false] },
    { part: "optimizer", isSame: [false, undefined, undefined] },
  ]);
});

test("after the seam, noise, the tolerance and --ignore each let a difference through", () => {
  const parts = (gap: number, more = {}) => Boolean(inspectUpdates([updatesFrom(5, driftingBy(gap))], more).problem);
  const noisy = { repeats: [updatesFrom(5), updatesFrom(5, driftingBy(0.001))] };
  const tolerant = { tolerance: { absolute: 0, relative: 1e-4 } };
  expect([parts(0.005), parts(0.005, noisy), parts(0.5, noisy)]).toEqual([true, false, true]);
  expect([parts(0.005, tolerant), parts(0.5, tolerant), parts(0.5, { ignore: ["model"] })]).toEqual([
    false,
    true,
    false,
  ]);
});

test("a frozen model that differs is harmless only if training goes on to the last bit", () => {
  const reference = [updatesFrom(0, () => ({ ema: 1 }))];
  const restart = [updatesFrom(5, () => ({ ema: 2 }))];
  expect(inspectUpdates(restart, { reference }).problem).toBeUndefined();
  const noisy = updatesFrom(5, (index) => ({ ema: 2, ...driftingBy(0.001)(index) }));
  expect(inspectUpdates([noisy], { reference, repeats: [noisy, ...restart] })).toMatchObject({
    problem: { subject: "state" },
    lost: [{ keys: ["ema"] }],
  });
});

test("weights that match nowhere are placed by the end, but only in the same run", () => {
  const run = [updatesFrom(5, () => ({ model: 1 }))];
  expect(inspectUpdates(run)).toMatchObject({
    overlaps: [{ start: 5 }],
    lost: [{ part: "weights", how: "different" }],
  });
  expect(inspectUpdates(run, { isOtherRun: true }).overlaps).toEqual([]);
});

test("fresh weights with only the last updates left were not loaded", () => {
  const { lost } = inspectUpdates([updatesFrom(5, (index) => ({ model: momentAt(index - 5).model }))]);
  expect(lost).toMatchObject([{ keys: ["model"], how: "as at the start" }]);
});

test("weights from a later update than the generator and the scheduler are what is wrong", () => {
  const inspection = inspectUpdates([updatesFrom(5, (index) => ({ model: momentAt(index + 1).model }))]);
  expect(inspection).toMatchObject({ overlaps: [{ start: 5 }], lost: [{ keys: ["model"], how: "of another update" }] });
});

test("a restart that only repeats a step, with the rate of that step, has the right weights", () => {
  const { batches, "opt.lr": rate } = momentAt(5);
  const { overlaps, lost } = inspectUpdates([
    updatesFrom(5, (index) => ({ ...momentAt(index + 1), batches, "opt.lr": rate })),
  ]);
  expect([overlaps[0]?.start, ...lost.map(({ part }) => part)]).toEqual([6, "schedule", "data"]);
});

test("the rank that lost something is named, and not those that its gradients reach", () => {
  const reached = updatesFrom(5, (index) => ({ "stopper.waited": 0, ...driftingBy(1)(index) }));
  const atFault = updatesFrom(5, (index) => ({ torch: 1, ...driftingBy(1)(index) }));
  expect(inspectUpdates([reached, atFault], { reference: [updatesFrom(0), updatesFrom(0)] })).toMatchObject({
    lost: [{ part: "random", rank: 1 }],
    problem: { after: 6 },
  });
});

/** Gives one value more fields: `usual` in every run, and `resumed` in a restart. */
function withFields(name: string, usual: Partial<Fingerprint>, resumed: Partial<Fingerprint>): Program {
  const leaves: Program["leaves"] = (events, { isRestart }) =>
    events.map((event) => {
      if (event.type !== "update") return event;
      const values = event.values.map((value) =>
        value.name === name ? { ...value, ...usual, ...(isRestart && resumed) } : value,
      );
      return { ...event, values };
    });
  return { probed: true, leaves };
}

test.for<[string, Program, string, string?]>([
  [
    "a number that the samples miss",
    withFields("model", { whole: "a" }, { whole: "b" }),
    "diverged weights",
    "different",
  ],
  [
    "the types of its moments",
    withFields("opt.momentum", { layout: "a" }, { layout: "b" }),
    "diverged optimizer",
    "retyped",
  ],
  ["nothing, beside a run that was only sampled", withFields("model", {}, { whole: "b", layout: "b" }), "pass"],
  ["only its optimizer's name", withFields("opt.momentum", {}, { name: "other.momentum" }), "pass"],
  [
    "its model, under another name",
    withFields("critic", {}, { name: "other", digest: "1" }),
    "diverged weights",
    "different",
  ],
])("a restart that lost %s", ([, program, verdict, how]) => {
  const result = sweep(program);
  expect([verdictOf(result), result.inspection.lost[0]?.how]).toEqual([verdict, how]);
});

test("no allowance excuses a lost gradient scaler", () => {
  const scaled = withFields(
    "backbone",
    { name: "scaler.scale", part: "other", role: "scaler" },
    { digest: "2", sketch: [2] },
  );
  expect(verdictOf(sweep(scaled))).toBe("pass");
  const allowed: Program = { ...scaled, loads: () => ({ batch: 9 }), options: { allow: ["data"] } };
  expect(sweep(allowed)).toMatchObject({ outcome: "fail", inspection: { lost: [{ keys: ["scaler.scale"] }] } });
});

test("an allowance covers only the parts that it names", () => {
  const program: Program = { probed: true, draws: true, loads: () => ({ draws: 0, batch: 99 }) };
  const under = (...allow: ("random" | "data")[]) => verdictOf(sweep({ ...program, options: { allow } }));
  expect([under("random"), under("data"), under("random", "data")]).toEqual([
    "diverged data",
    "diverged random",
    "pass",
  ]);
  const noModel = inRestarts("artifact", () => []);
  expect(verdictOf(sweep({ ...program, leaves: noModel, options: { allow: ["random", "data"] } }))).toBe("diverged");
});
