import fc from "fast-check";
import { expect, test } from "vitest";
import { FUZZ } from "../../fixtures/unit/fuzzing.ts";
import { judgeOutputs, range, SLOWED, verdictOf } from "../../fixtures/unit/outputs.ts";

/** One step, as a program has it when it prints. */
interface Told {
  step: number;
  epoch: number;
  batch: number;
  /** The steps of this process, from 0. */
  local: number;
  loss: string;
  rate: string;
  seconds: string;
}

const BATCHES = 4;
const RULE = "-".repeat(30);

const FORMATS: Record<string, (told: Told) => string> = {
  pairs: ({ step, loss, rate, seconds }) => `step=${step} loss=${loss} lr=${rate} wall=${seconds}`,
  json: ({ step, loss, rate }) => `{"step": ${step}, "train/loss": ${loss}, "lr": ${rate}}`,
  trainer: ({ step, loss, rate }) =>
    `\r ${step}/99 [00:01<00:02, 6.1it/s]\r{'loss': '${loss}', 'learning_rate': '${rate}', 'epoch': '${step / BATCHES}'}`,
  prose: ({ step, loss, seconds }) => `iter ${step}: loss ${loss}, took ${seconds}ms`,
  logger: ({ step, loss, local }) => `12/25/2026 17:05:${10 + local} - INFO - main - Step: ${step} | loss: ${loss}`,
  batches: ({ epoch, batch, loss, seconds }) =>
    `Epoch: [${epoch}][${batch}/${BATCHES}]\tData  ${seconds} ( ${seconds})\tLoss ${loss} (${loss})`,
  train: ({ epoch, batch, loss, rate }) =>
    `Train: ${epoch} [   ${batch}/${BATCHES} ( 33%)]  Loss: ${loss} (${loss})  LR: ${rate}`,
  rounds: ({ local, loss }) => `[${local}]\ttrain-rmse:${loss}`,
  bar: ({ epoch, batch, loss }) => `\rEpoch ${epoch}: 50%|#| ${batch}/${BATCHES} [00:01<00:02, 6.1it/s, loss=${loss}]`,
  keras: ({ step, loss }) => `Epoch ${step}/99\n1/3 ━ 0s 5ms/step - loss: 9.9\b\b\b3/3 ━━ 0s 6ms/step - loss: ${loss}`,
  box: ({ step, loss, seconds }) =>
    `${RULE}\n| time/ | |\n| fps | ${seconds} |\n| total_timesteps | ${64 * step} |\n| train/ | |\n| loss | ${loss} |\n${RULE}`,
  block: ({ step, loss, rate }) => `Step ${step}\n  loss: ${loss}\n  rate: ${rate}`,
  ranks: ({ step, loss }) => `[rank1]: step=${step} loss=${loss}\n[rank0]: step=${step} loss=${loss}`,
  uncounted: ({ loss, rate }) => `loss: ${loss} lr: ${rate}`,
};

const NUMBERS = [
  (loss: number) => loss.toFixed(5),
  (loss: number) => loss.toExponential(5),
  (loss: number) => String(loss + 1e-7),
  (loss: number) => (loss + 1000).toLocaleString("en", { minimumFractionDigits: 4, maximumFractionDigits: 4 }),
];

const CLUTTER = [
  "options: lr=0.02, batch=8",
  "Loading weights: 100%|██| 16/16 [00:00<00:00, 14.04it/s]",
  "12/25/2026 17:37:48 started",
  '  "n_layer": 2,',
];

const FAULTS = {
  none: "pass",
  "forgets its momentum": "diverged",
  "forgets its weights": "diverged",
  "loses its loss": "diverged",
  "starts over": "lost-work",
  "stops early": "wrong-steps",
  "runs too long": "wrong-steps",
};

const program = fc.record({
  format: fc.constantFrom(...Object.keys(FORMATS)),
  number: fc.nat(NUMBERS.length - 1),
  clutter: fc.subarray(CLUTTER),
  epochs: fc.integer({ min: 3, max: 5 }),
  savedEpoch: fc.integer({ min: 1, max: 2 }),
  evaluates: fc.boolean(),
  isSeeded: fc.boolean(),
  noise: fc.constantFrom(0, 0, 1e-4),
  seed: fc.nat(),
  fault: fc.constantFrom(...(Object.keys(FAULTS) as (keyof typeof FAULTS)[])),
});

type Program = typeof program extends fc.Arbitrary<infer Value> ? Value : never;

/** What one run prints. `run` tells runs apart, and `pace` is how slow it is. */
function outputOf(given: Program, run: number, isRestart: boolean, pace = 1): string {
  const { format, number, clutter, epochs, savedEpoch, evaluates, isSeeded, noise, seed } = given;
  const fault = isRestart ? given.fault : "none";
  const chance = fc
    .sample(fc.noBias(fc.integer({ min: 0, max: 999 })), { seed: seed + run, numRuns: 60 })
    .map((each) => each / 1000);
  const saved = isRestart && fault !== "starts over" ? savedEpoch * BATCHES : 0;
  const last = epochs * BATCHES + Number(fault === "runs too long") - Number(fault === "stops early");
  // A restart goes on from the first run's weights.
  const start = isSeeded || run === 0 || saved > 0 ? 5 : 5 + run;
  const lines = [...clutter, ...(saved > 0 ? [`Resumed from step=${saved} loss=0.5`] : [])];
  let weight = start;
  let momentum = 0;
  for (const step of range(1, last)) {
    if (step === saved + 1 && fault === "forgets its momentum") momentum = 0;
    if (step === saved + 1 && fault === "forgets its weights") weight = start;
    momentum = 0.9 * momentum + weight - Math.sin(step);
    weight -= 0.01 * momentum;
    if (step <= saved) continue;
    const loss = weight ** 2 + noise * (chance[step] as number);
    const told = {
      step,
      epoch: Math.floor((step - 1) / BATCHES),
      batch: ((step - 1) % BATCHES) + 1,
      local: step - saved - 1,
      loss: fault === "loses its loss" ? "nan" : (NUMBERS[number]?.(loss) as string),
      rate: (0.1 / step).toFixed(5),
      seconds: (pace * (1 + (chance[30 + step] as number) / 10 + Number(step === saved + 1))).toFixed(3),
    };
    lines.push(FORMATS[format]?.(told) as string);
    if (evaluates && step % BATCHES === 0)
      lines.push(`Test: [1/2] loss=${weight.toFixed(5)}`, `Test: [2/2] loss=${(weight + 1).toFixed(5)}`);
  }
  return lines.join("\n");
}

test("the judge is right about a generated log in any format, with a fault or without", () => {
  const property = fc.property(program, (given) => {
    const runs = [
      outputOf(given, 2, true),
      [outputOf(given, 3, true, 4), SLOWED] as [string, typeof SLOWED],
      outputOf(given, 4, true),
    ];
    const kill = { reached: given.savedEpoch * BATCHES - 1, save: { files: ["state"] }, betweenLines: false };
    const judgement = judgeOutputs(outputOf(given, 0, false), [{ ...kill, runs }], {
      second: outputOf(given, 1, false),
    });
    expect(verdictOf(judgement)).toMatch(new RegExp(`^${FAULTS[given.fault]}`));
  });
  fc.assert(property, FUZZ);
});
