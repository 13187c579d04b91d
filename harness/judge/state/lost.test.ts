import { expect, test } from "vitest";
import { inspectUpdates, type Moment, momentAt, updatesFrom } from "../../../fixtures/unit/updates.ts";
import type { Update } from "../../history/inside.ts";
import { bearsOnSteps } from "./lost.ts";

const START = 4;
type Change = (index: number) => Moment | false;

/** `parting` is how many of the restart's updates began with the right weights. */
const lostWith = (change: Change, parting = 1) => {
  const parted = (index: number) => ({ ...(index >= START + parting && { model: 1 }), ...change(index) });
  return inspectUpdates([updatesFrom(START, parted)]).lost;
};
const named = (change: Change, parting?: number) =>
  lostWith(change, parting).map(({ part, keys, how }) => [part, ...keys, how].join(" "));
const batchesAt = (index: number) => ({ batches: momentAt(index).batches });

test.for<[string, Change, string[]]>([
  ["nothing", () => false, []],
  ["a generator that nothing draws from", () => ({ "numpy.random": 1 }), []],
  ["a scheduler's count that leaves the rate right", () => ({ "scheduler.last_epoch": 0 }), []],
  ["the optimizer", () => ({ "opt.exp_avg": undefined }), ["optimizer opt.exp_avg empty"]],
  ["an average", () => ({ ema: 200 }), ["weights ema as at the start"]],
  ["weights, to the average", () => ({ model: 204 }), ["weights model swapped"]],
  ["weights, to a later update", () => ({ model: 105 }), ["weights model of another update"]],
  ["the rate", () => ({ "opt.lr": 1 }), ["schedule opt.lr as at the start"]],
  ["the random state", () => ({ torch: 1, gradients: 1 }), ["random torch different"]],
  ["its place, going back", (index) => batchesAt(index - START), ["data repeated"]],
  ["its place, going ahead", (index) => batchesAt(index + 1), ["data skipped"]],
  ["the order", (index) => ({ batches: momentAt(index).batches.toReversed() }), ["data reordered"]],
  ["its place, and so draws anew", (index) => ({ ...batchesAt(index - 1), torch: 1 }), ["data repeated"]],
  [
    "the generator that its batches come from",
    () => ({ batches: ["new"], torch: 1 }),
    ["random torch different", "data different"],
  ],
  ["summed gradients", (index) => ({ batches: [`${index}b`], gradients: 1 }), ["other gradients dropped"]],
  [
    "nothing but the last bits of summed gradients",
    (index) => ({ batches: [`${index}b`], gradients: 600.001 + index }),
    [],
  ],
  ["only the batches whose gradients it loaded", (index) => ({ batches: [`${index}b`] }), []],
  ["a count on an object", () => ({ "stopper.waited": 0 }), ["other stopper.waited as at the start"]],
  ["the optimizer, beside a count", () => ({ "opt.exp_avg": 1, waited: 0 }), ["optimizer opt.exp_avg different"]],
])("a restart that lost %s", ([, change, expected]) => {
  expect(named(change)).toEqual(expected);
});

test("a generator is in use if it is drawn from once for each round of several optimizers", () => {
  const ofTwoOptimizers = (updates: Update[]) =>
    updates.map((update) => {
      const rates = update.values.filter(({ role }) => role === "rate");
      return { ...update, values: [...update.values, ...rates.map((rate) => ({ ...rate, name: "critic.lr" }))] };
    });
  const reference = ofTwoOptimizers(updatesFrom(0, (index) => ({ torch: Math.floor(index / 2) })));
  const run = ofTwoOptimizers(updatesFrom(START, () => ({ torch: 0, "numpy.random": 1 })));
  expect(inspectUpdates([run], { reference: [reference] }).lost).toMatchObject([
    { part: "random", keys: ["torch"], how: "as at the start" },
  ]);
});

test("a scheduler's count is lost if the rate never moves to show otherwise", () => {
  const flat = { "opt.lr": 1 };
  const restart = updatesFrom(START, () => ({ ...flat, "scheduler.last_epoch": 0 }));
  expect(inspectUpdates([restart], { reference: [updatesFrom(0, () => flat)] })).toMatchObject({
    problem: { subject: "state" },
    lost: [{ part: "schedule", keys: ["scheduler.last_epoch"] }],
  });
});

test("a plain variable is named only if the restart is right at first", () => {
  expect(named(() => ({ waited: 1 }), 1)).toEqual([]);
  expect(named(() => ({ waited: 1 }), 2)).toEqual(["other waited different"]);
});

test("a rate that goes wrong later follows a lost count, unless the weights went wrong before it", () => {
  const lateRate: Change = (index) => ({ waited: 1, ...(index > START + 1 && { "opt.lr": 7 }) });
  expect(named(lateRate, 3)).toEqual(["other waited different", "schedule opt.lr different"]);
  expect(named(lateRate, 1)).toEqual([]);
});

test("a count, or weights out of step, can explain a wrong number of steps", () => {
  const changes: Moment[] = [{ "stopper.waited": 0 }, { model: 105 }, { "opt.exp_avg": undefined }, { ema: 1 }];
  expect(changes.map((change) => lostWith(() => change).some(bearsOnSteps))).toEqual([true, true, false, false]);
});
