import { expect, test } from "vitest";
import { EXACT, momentAt, updatesFrom } from "../../../fixtures/unit/updates.ts";
import type { Inside, Update } from "../../history/inside.ts";
import { compareLive } from "./live.ts";

const insideOf = (...ranks: Update[][]): Inside => ({
  updates: new Map(ranks.entries()),
  saves: new Map(),
  unreadable: [],
});
const reference = insideOf(updatesFrom(0));
const compared = (run: Update[], scale = EXACT, isSameRun = true) =>
  compareLive(insideOf(run), reference, scale, isSameRun);
const driftingBy = (gap: number) => (index: number) => index > 5 && { model: momentAt(index).model + gap };

test("a sound restart is placed by its weights, and matches at each update", () => {
  const outcome = compared(updatesFrom(5), EXACT, false);
  expect(outcome).toMatchObject({ lost: [], parted: undefined, matched: 3, grid: { first: 6 } });
  expect(outcome?.grid.rows.flatMap(({ isSame }) => isSame)).toEqual(Array(15).fill(true));
});

test("it says after which update the weights part, and the grid shows what came first", () => {
  const outcome = compared(updatesFrom(5, (index) => ({ "opt.exp_avg": undefined, ...driftingBy(-10.6)(index) })));
  expect(outcome).toMatchObject({ matched: 1, parted: { keys: ["model"], after: 6, share: expect.closeTo(0.1) } });
  expect(outcome?.grid.rows.slice(0, 2)).toEqual([
    { part: "weights", isSame: [true, false, false] },
    { part: "optimizer", isSame: [false, undefined, undefined] },
  ]);
});

test("noise, the tolerance and --ignore each let a difference through", () => {
  const partedUnder = (scale: Partial<typeof EXACT>, gap: number) =>
    Boolean(compared(updatesFrom(5, driftingBy(gap)), { ...EXACT, ...scale })?.parted);
  const noisy = { noise: new Map([["model", 0.001]]) };
  const tolerant = { comparison: { ignore: [], tolerance: { absolute: 0, relative: 1e-4 } } };
  expect([partedUnder({}, 0.005), partedUnder(noisy, 0.005), partedUnder(noisy, 0.5)]).toEqual([true, false, true]);
  expect([partedUnder(tolerant, 0.005), partedUnder(tolerant, 0.5)]).toEqual([false, true]);
  expect(partedUnder({ comparison: { ...EXACT.comparison, ignore: ["model"] } }, 0.5)).toBe(false);
});

test("a frozen model that differs does not part the weights", () => {
  const frozen = insideOf(updatesFrom(0, () => ({ ema: 1 })));
  expect(compareLive(insideOf(updatesFrom(5, () => ({ ema: 2 }))), frozen, EXACT, true)?.parted).toBeUndefined();
});

test("weights that match nowhere are placed by the end, but only in the same run", () => {
  const run = updatesFrom(5, () => ({ model: 1 }));
  expect(compared(run)).toMatchObject({ grid: { first: 6 }, lost: [{ part: "weights", how: "different" }] });
  expect(compared(run, EXACT, false)).toBeUndefined();
});

test("fresh weights with only the last updates left were not loaded", () => {
  const outcome = compared(updatesFrom(5, (index) => ({ model: momentAt(index - 5).model })));
  expect(outcome).toMatchObject({ grid: { first: 6 }, lost: [{ keys: ["model"], how: "as at the start" }] });
});

test("weights from a later update than the generator and the scheduler are what is wrong", () => {
  const outcome = compared(updatesFrom(5, (index) => ({ model: momentAt(index + 1).model })));
  expect(outcome).toMatchObject({ grid: { first: 6 }, lost: [{ keys: ["model"], how: "of another update" }] });
});

test("a restart that only repeats a step, with the rate of that step, has the right weights", () => {
  const { batches, "opt.lr": rate } = momentAt(5);
  const outcome = compared(updatesFrom(5, (index) => ({ ...momentAt(index + 1), batches, "opt.lr": rate })));
  expect(outcome?.grid.first).toBe(7);
  expect(outcome?.lost.map(({ part }) => part)).toEqual(["schedule", "data"]);
});

test("the rank that lost something is named, and not those that its gradients reach", () => {
  const reached = updatesFrom(5, driftingBy(1));
  const atFault = updatesFrom(5, (index) => ({ torch: 1, ...driftingBy(1)(index) }));
  const outcome = compareLive(insideOf(reached, atFault), insideOf(updatesFrom(0), updatesFrom(0)), EXACT, true);
  expect(outcome).toMatchObject({ lost: [{ part: "random", rank: 1 }], parted: { after: 6 } });
});
