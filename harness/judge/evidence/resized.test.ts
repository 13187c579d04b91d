import { expect, test } from "vitest";
import { judgeOutputs, printing, type Ran, range, verdictOf } from "../../../fixtures/unit/outputs.ts";
import { fingerprint } from "../../../fixtures/unit/simulated.ts";
import type { EventBody } from "../../history/events.ts";
import type { Fingerprint } from "../../history/inside.ts";

const stateAt = (step: number) => ({
  model: [1.5, 2.5, 3.5, 4.5].map((each) => each + step),
  moments: [0.1, 0.2, 0.3, 0.4].map((each) => each * step),
  rate: 1 / step,
});
type Change = (step: number, rank: number) => Partial<ReturnType<typeof stateAt>> | false;

function tensorOf(name: string, values: number[], more: Partial<Fingerprint>): Fingerprint {
  const sumOf = (power: number) => values.reduce((sum, value) => sum + value ** power, 0);
  return fingerprint(name, sumOf(1), { count: values.length, totals: [sumOf(1), sumOf(2)], ...more });
}

/** As under ZeRO, each rank has a copy of the model and a shard of the moments. */
function ran(ranks: number, firstStep: number, change: Change = () => false): Ran {
  const updates = range(firstStep, 8).flatMap((step, turn) =>
    range(0, ranks - 1).map((rank): EventBody => {
      const { model, moments, rate } = { ...stateAt(step), ...change(step, rank) };
      const shard = moments.filter((_, index) => index % ranks === rank);
      const values = [
        tensorOf("model", model, { part: "weights", role: "trained" }),
        tensorOf("opt.exp_avg", shard, { part: "optimizer" }),
        fingerprint("opt.lr", rate, { part: "schedule", kind: "float", role: "rate" }),
      ];
      return { type: "update", attempt: 1, host: "a", rank, step: turn + 1, values, batches: [] };
    }),
  );
  return [printing(range(firstStep, 8)), ...updates];
}

test.for<[string, Change, string, object[]]>([
  ["shards its state anew", () => false, "pass", []],
  [
    "leaves one rank's optimizer empty",
    (_, rank) => rank === 3 && { moments: [0, 0, 0, 0] },
    "diverged",
    [{ part: "optimizer", how: "empty", rank: 3 }],
  ],
  [
    "loads the moments of another step",
    () => ({ moments: stateAt(2).moments }),
    "diverged",
    [{ part: "optimizer", how: "different", keys: ["opt.exp_avg"] }],
  ],
  ["loads no weights", () => ({ model: stateAt(1).model }), "diverged", [{ part: "weights", how: "as at the start" }]],
  ["begins its schedule again", (step) => ({ rate: 1 / (step - 4) }), "diverged", [{ part: "schedule" }]],
  ["drifts after a sound seam", (step) => step > 6 && { model: [1, 1, 1, step] }, "diverged", []],
])("a restart from two ranks to four that %s", ([, change, verdict, lost]) => {
  const judgement = judgeOutputs(ran(2, 1), [{ runs: [ran(4, 5, change)], reached: 4 }], { resized: ran(4, 1) });
  expect(verdictOf(judgement).split(":")[0]).toBe(verdict);
  expect(judgement.inspections[0]?.lost).toMatchObject(lost);
});
