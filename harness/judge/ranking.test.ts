import { expect, test } from "vitest";
import { inRestarts, type Program, sweep, verdictOf } from "../../fixtures/unit/simulated.ts";

const judged = (program: Program) => {
  const result = sweep(program);
  const notes = result.inspection.answers.flatMap((each) =>
    each.is === "unknown" ? `${each.series?.name} ${each.reason}` : [],
  );
  return [verdictOf(result), ...notes].join(", ");
};

/** It begins again with each process, and is neither a count nor a mean. */
const worst: Program["prints"] = (_, { own }) => `spike=${Math.sin(own).toFixed(3)}`;
const gauge: Program["prints"] = (_, { own }) => `vram=${200 + Math.min(own, 3)}`;

test("a printed difference is a note where the probe saw that training is the same", () => {
  expect(judged({ prints: worst })).toBe("diverged");
  expect(judged({ prints: worst, probed: true })).toBe("pass, spike bookkeeping");
  expect(judged({ prints: worst, probed: true, noise: 1e-5 })).toBe("diverged");
});

test("an evaluation is outside the probe's sight, by its name or by when it is printed", () => {
  expect(judged({ prints: (_, { own }) => `val_spike=${Math.sin(own)}`, probed: true })).toBe("diverged");
  const evaluating: Program["leaves"] = (events) =>
    events.map((event) => (event.type === "update" ? { ...event, hasEvaluated: true } : event));
  expect(judged({ prints: worst, probed: true, leaves: evaluating })).toBe("diverged");
});

test("a value that is gone, or no number, is never bookkeeping", () => {
  expect(judged({ prints: ({ step }, { isRestart }) => (isRestart ? "" : `norm=${step ** 2}`), probed: true })).toBe(
    "diverged",
  );
  const once: Program["prints"] = ({ step }, { isRestart }) => `norm=${isRestart && step === 10 ? "inf" : step ** 2}`;
  expect(judged({ prints: once, probed: true })).toBe("diverged");
});

test("a gauge that repeats itself from each start is a note where the saves agree", () => {
  expect(judged({ prints: gauge })).toBe("pass, vram bookkeeping");
  expect(judged({ prints: gauge, leaves: inRestarts("save-read", () => []) })).toBe("diverged");
  expect(sweep({ prints: gauge, loads: () => ({ average: 5 }) }).inspection.lost).toMatchObject([
    { keys: ["average"] },
  ]);
});

test("a second model that is never saved is no gauge", () => {
  expect(judged({ loads: () => ({ critic: 3 }) })).toBe("diverged");
});

test("restarts that differ in their first loss drew something anew, which earns no pass and is no finding", () => {
  const redrawn: Program = {
    unseeded: true,
    loads: (_, { chance }) => ({ frozen: 1 + chance / 5, critic: 2 + chance }),
  };
  expect(judged(redrawn)).toMatch(/^inconclusive: a quiet value, loss unsteady, critic_loss unsteady/);
  expect(judged({ ...redrawn, unseeded: false })).toBe("diverged");
});

test("noise that could hide a lost optimizer earns no pass", () => {
  const loud: Program = { noise: 0.3, options: { ignore: ["critic_loss"] } };
  expect(verdictOf(sweep(loud))).toBe("inconclusive: a quiet value");
});

test("a difference whose noise is not known asks for another restart", () => {
  const asks = (program: Program, restarts: number) =>
    sweep(program, restarts).inspection.answers.some((each) => each.isUnmeasured);
  const slightlyOff: Program = { unseeded: true, loads: ({ weight }) => ({ weight: weight * (1 + 1e-6) }) };
  expect([asks({}, 1), asks(slightlyOff, 1), asks(slightlyOff, 3)]).toEqual([false, true, false]);
  expect(verdictOf(sweep(slightlyOff))).toBe("diverged");
});

test("noise that shows only in the live state or the saves may tip a last digit, and no more", () => {
  const offBy =
    (gap: number): Program["prints"] =>
    ({ step }, { isRestart }) =>
      `val_score=${(Math.sin(step) + (isRestart && step === 12 ? gap : 0)).toFixed(3)}`;
  expect(judged({ prints: offBy(0.001), probed: true, noise: 1e-12 })).toBe("pass");
  expect(judged({ prints: offBy(0.001), noise: 1e-12 })).toBe("pass");
  expect(judged({ prints: offBy(0.002), probed: true, noise: 1e-12 })).toBe("diverged");
  expect(judged({ prints: offBy(0.001), probed: true })).toBe("diverged");
});
