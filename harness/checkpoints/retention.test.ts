import fc from "fast-check";
import { expect, test } from "vitest";
import { type Retention, ranked, surplus } from "./retention.ts";

const scoring = (scores: unknown[]) => scores.map((score, index) => ({ iteration: index + 1, metrics: { score } }));
const best = (mode: "min" | "max", keep?: number): Retention => ({ keep, bestBy: { metric: "score", mode } });

test.for<[string, Retention, number[]]>([
  ["by default nothing goes", {}, []],
  ["the oldest go", { keep: 2 }, [3, 2, 1]],
  ["the highest go", best("min", 2), [1, 4, 3]],
  ["the lowest go, but not the newest", best("max", 2), [1, 2]],
])("%s", ([, retention, dropped]) => {
  expect(surplus(scoring([2, 1, 9, 8, 0]), retention)).toEqual(dropped);
});

test.for(["min", "max"] as const)("for %s, no score ranks last and the newer of equals first", (mode) => {
  const order = ranked(scoring([5, 5, Number.NaN, "5", undefined]), best(mode));
  expect(order.map(({ iteration }) => iteration)).toEqual([2, 1, 5, 4, 3]);
});

test("while no checkpoint has a score, all stay, and so does one with text for a score", () => {
  expect(surplus(scoring([undefined, Number.NaN, null, undefined]), best("max", 1))).toEqual([]);
  expect(surplus(scoring([undefined, "0.9", Number.NaN, 0.1]), best("max", 1))).toEqual([3, 1]);
});

test("pruning after each report keeps the newest, the best so far, and at most one more than asked", () => {
  const scores = fc.array(fc.integer({ min: -3, max: 3 }), { minLength: 1 });
  const property = fc.property(scores, fc.integer({ min: 1, max: 3 }), (all, keep) => {
    let kept: ReturnType<typeof scoring> = [];
    for (const checkpoint of scoring(all)) {
      const dropped = surplus([...kept, checkpoint], best("max", keep));
      kept = [...kept, checkpoint].filter(({ iteration }) => !dropped.includes(iteration));
    }
    expect(kept.at(-1)?.iteration).toBe(all.length);
    expect(kept.map(({ metrics }) => metrics.score)).toContain(Math.max(...all));
    expect(kept.length).toBeLessThanOrEqual(keep + 1);
  });
  fc.assert(property, { seed: 1 });
});

test.for([
  ["max", -Infinity],
  ["min", Infinity],
] as const)("for %s, even %d beats NaN", ([mode, worst]) => {
  const order = ranked(scoring([worst, Number.NaN, worst, undefined]), best(mode));
  expect(order.map(({ iteration }) => iteration)).toEqual([3, 1, 4, 2]);
});

test("a name with slashes finds a flat metric or a nested one", () => {
  const all = [{ "eval/top/acc": 2 }, { eval: { top: { acc: 4 } } }, { eval: { "top/acc": 3 } }, { eval: null }];
  const checkpoints = all.map((metrics, index) => ({ iteration: index + 1, metrics }));
  const order = ranked(checkpoints, { bestBy: { metric: "eval/top/acc", mode: "max" } });
  expect(order.map(({ iteration }) => iteration)).toEqual([2, 3, 1, 4]);
});
