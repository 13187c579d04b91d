import { expect, test } from "vitest";
import {
  type Circumstances,
  exited,
  judgeOutputs,
  lossAt,
  printing,
  type Ran,
  range,
  SLOWED,
  type Trial,
  verdictOf,
} from "../../fixtures/unit/outputs.ts";
import type { EventBody } from "../history/events.ts";

const STEPS = range(1, 8);
const RESUMED = range(5, 8);
const steady = printing(STEPS);
const sound = printing(RESUMED);

const verdict = (ran: Ran, kill: Partial<Trial> = {}, against: Ran = steady, circumstances?: Circumstances) =>
  verdictOf(judgeOutputs(against, [{ runs: [ran], ...kill }], circumstances));

/** The loss, and one more value. */
const beside = (value: (step: number) => string) => (step: number) => `loss=${lossAt(step)} ${value(step)}`;
const offAt =
  (...wrong: number[]) =>
  (step: number) =>
    `loss=${wrong.includes(step) ? 99 : lossAt(step)}`;

test("a pass says what it rests on", () => {
  const { proof, unproven } = judgeOutputs(
    printing(
      STEPS,
      beside((step) => `lr=${1 / step}`),
    ),
    [
      {
        runs: [
          printing(
            RESUMED,
            beside((step) => `lr=${1 / step}`),
          ),
        ],
      },
      {
        runs: [
          printing(
            [7, 8],
            beside((step) => `lr=${1 / step}`),
          ),
        ],
      },
      {
        runs: [
          printing(
            STEPS,
            beside((step) => `lr=${1 / step}`),
          ),
        ],
      },
      { runs: [] },
    ],
  );
  expect({ ...proof, unproven }).toMatchObject({
    restarts: 2,
    steps: 4,
    series: [{ name: "loss" }],
    artifacts: [],
    unproven: undefined,
  });
});

test.for<[string, (step: number) => string]>([
  ["a constant", () => "width=8"],
  ["a counter", (step) => `tokens=${64 * step}`],
  ["a rounded fraction", (step) => `done=${(step / 7).toFixed(2)}`],
  ["the learning rate", (step) => `learningRate=${1 / step}`],
])("%s earns no pass, unless the user names it", ([, value]) => {
  const [name = ""] = value(1).split("=");
  expect(verdict(printing(RESUMED, value), {}, printing(STEPS, value))).toBe("lacks a learned value");
  expect(verdict(printing(RESUMED, value), {}, printing(STEPS, value), { metrics: [name] })).toBe("pass");
});

test("a pass needs steps, and a restart that went on among them", () => {
  expect(verdict("", {}, "")).toBe("lacks steps");
  expect(verdict(printing([1]), {}, printing([1]))).toBe("lacks a second step");
  expect(verdict(steady)).toBe("lacks a pick-up");
  expect(verdict("", { reached: 7 })).toBe("lacks a pick-up");
  expect(
    verdict(
      printing(RESUMED, (step) => `loss=${step}`),
      {},
      printing(STEPS, (step) => `loss=${step}`),
    ),
  ).toBe("pass");
});

test.for<[Ran, string | RegExp]>([
  [["", exited(1)], /^restart-failed: The restart exited with code 1$/],
  [["a\n  last words", exited(-9)], "was killed by signal 9: last words"],
  [
    ["KeyError: 1\n [rank10]: pickle.UnpicklingError: 2\nChildFailedError: 3\nan OSError", exited(1)],
    /: \[rank10\]: pickle.UnpicklingError: 2$/,
  ],
  [[sound, exited(-9), { type: "cut-off", attempt: 1, because: "hang" }], /^hang/],
  [[sound, exited(-9), { type: "cut-off", attempt: 1, because: "runaway" }], "wrong-steps: The restart ran on and on"],
  [printing(range(5, 10)), "wrong-steps: The restart ran 2 too many; the undisturbed run ends at step 8"],
  [printing([5, 6, 7]), "ended at step 7"],
  [printing([5, 6, 8]), "skipped step 7"],
  ["", "exited without running a step"],
  [printing(RESUMED, offAt(6)), "diverged: loss differs at step 6: 1.6667 undisturbed, 99 after the restart"],
  [printing(RESUMED, offAt(5)), "loss differs at step 5"],
  [printing(RESUMED, () => "loss=nan"), "NaN after the restart"],
  [printing(RESUMED, () => "loss=None"), "loss is missing at step 6"],
])("the restart %j has a problem", ([ran, expected]) => {
  expect(verdict(ran)).toMatch(expected);
});

test("steps are skipped if it picks up beyond the kill, but one line may be lost to it", () => {
  expect(verdict(sound, { reached: 1, furthest: 3 })).toMatch("skipped step 3");
  expect(verdict(sound, { reached: 2, furthest: 4 })).toBe("pass");
});

test("one line short of the end a run is over only if it saves before it prints", () => {
  const atTheEnd = (reached: number) =>
    verdictOf(
      judgeOutputs(steady, [
        { runs: [sound], reached, save: { files: [] } },
        { runs: [""], reached: 6 },
      ]),
    );
  expect(atTheEnd(3)).toMatch("exited without running a step");
  expect(atTheEnd(2)).toBe("pass");
  expect(verdict("", { reached: 7, mayBeOver: false })).toMatch("without running a step");
});

test("what undisturbed runs do not agree on is not asked of a restart", () => {
  expect(verdict(printing([5, 6, 7]), {}, steady, { second: printing(range(1, 6)) })).toBe("pass");
  expect(verdict(printing([5, 8]), {}, steady, { second: printing([1, 8]) })).toBe("pass");
  expect(verdict(printing([4, 7]), {}, printing([2, 4, 6, 8]))).toBe("pass");
  expect(verdict(printing([4, 5]), {}, printing([2, 4, 6, 8]))).toMatch("ended at step 5");
});

test("a counter that starts again is lined up by its values, or else by its end", () => {
  const from = (first: number, count: number) =>
    printing(range(1, count), (step) => `loss=${lossAt(first + step - 1)}`);
  expect(verdict(from(5, 4))).toBe("pass");
  expect(verdict(from(5, 8))).toMatch("ran 4 too many");
  expect(verdict(from(5, 2))).toMatch("ended at step 6");
  expect(verdict(from(50, 2))).toMatch("loss differs at step 7");
});

test("an unseeded run that starts over is not lined up by one value that the recorded run also had", () => {
  const second = printing(STEPS, (step) => `loss=${lossAt(step) + 1.5}`);
  const passingThrough = (value: number) => printing(STEPS, (step) => `loss=${step === 2 ? value : lossAt(step) + 3}`);
  expect(verdict(passingThrough(lossAt(3)), {}, steady, { second })).toBe("lacks a pick-up");
  expect(verdict(passingThrough(lossAt(8)), {}, steady, { second })).toBe("lacks a pick-up");
  const goesOnFromFive = printing(STEPS, (step) => `loss=${lossAt(step + 4)}`);
  expect(verdict(goesOnFromFive, {}, steady, { second })).toMatch("ran 4 too many");
});

test("batches that are counted anew in mid-epoch are lined up by the epoch's end", () => {
  const batches = (steps: number[], skipped = 0) =>
    steps
      .map(
        (step) => `epoch=${step >> 2} batch=${(step & 3) - (step >> 2 === 1 ? skipped : 0)} loss=${lossAt(step + 1)}`,
      )
      .join("\n");
  expect(verdict(batches(range(6, 11), 2), {}, batches(range(0, 11)))).toBe("pass");
  expect(verdict(batches([4, 5, 8, 9, 10, 11]), {}, batches(range(0, 11)))).toMatch("skipped epoch 1, step 2");
});

test("a restart that repeats the run's first values is said to", () => {
  const problemOf = (ran: string) => judgeOutputs(steady, [{ runs: [ran] }]).inspections[0]?.problem;
  expect(problemOf(printing(RESUMED, (step) => `loss=${lossAt(step - 4)}`))).toMatchObject({ repeatsBeginning: true });
  expect(problemOf(printing(RESUMED, () => "loss=10"))).toMatchObject({ repeatsBeginning: false });
});

test("an unseeded program is held to the run that it was cut from, unless it started over", () => {
  const second = printing(STEPS, (step) => `loss=${lossAt(step) + 1.5}`);
  const other = (steps: number[]) => printing(steps, (step) => `loss=${lossAt(step) + 3}`);
  expect(verdict(sound, {}, steady, { second })).toBe("pass");
  expect(verdict(other(RESUMED), {}, steady, { second })).toMatch(/^diverged/);
  expect(verdict(other(STEPS), {}, steady, { second })).toBe("lacks a pick-up");
  expect(verdict(other(RESUMED), { isOtherRun: true }, steady, { second })).toBe("lacks a learned value");
  expect(verdict(other(STEPS))).toMatch(/^diverged/);
});

test("two runs with other seeds that agree on a coarse value do so by luck", () => {
  const run = (steps: number[], offset: number, hits: number) =>
    printing(steps, (step) => `loss=${lossAt(step) + offset} top5=${step > 1 ? hits : 0} width=${hits}`);
  const reference = run(STEPS, 0, 100);
  const second = run(STEPS, 1.5, 100);
  expect(verdict(run(STEPS, 3, 25), {}, reference, { second })).toBe("lacks a pick-up");
  const twice = [{ runs: [run(RESUMED, 0, 25), run(RESUMED, 0, 25)] }];
  expect(verdictOf(judgeOutputs(reference, twice, { second }))).toMatch(/^diverged: top5 differs/);
  expect(verdict(run(STEPS, 0, 25), {}, reference)).toMatch(/^diverged: .* differs/);
});

test("tolerances are bounds, and an ignored metric may differ", () => {
  const off = printing(RESUMED, (step) => `loss=${step === 5 ? 2.25 : lossAt(step)}`);
  const within = (absolute: number, relative: number) =>
    verdict(off, {}, steady, { tolerance: { absolute, relative } }) === "pass";
  expect([within(0.25, 0), within(0.24, 0), within(0, 0.125), within(0, 0.12), within(9, 0)]).toEqual([
    true,
    false,
    true,
    false,
    false,
  ]);
  const noted = (steps: number[], note: number) =>
    printing(
      steps,
      beside(() => `note=${note}`),
    );
  expect(verdict(noted(RESUMED, 2), {}, noted(STEPS, 1))).toMatch("note differs");
  expect(verdict(noted(RESUMED, 2), {}, noted(STEPS, 1), { ignore: ["note"] })).toBe("pass");
  expect(verdict(noted(RESUMED, 2), {}, noted(STEPS, 1), { metrics: ["loss"] })).toBe("pass");
});

/** A run whose loss is off by up to `size`, in a way of its own. */
const noisy = (steps: number[], run: number, size: number, fault = (_step: number) => 0) =>
  printing(steps, (step) => `loss=${(lossAt(step) + size * Math.sin(7 * run * step) + fault(step)).toFixed(6)}`);

test.for<[string, number, (step: number) => number, string | RegExp]>([
  ["small noise", 1e-3, () => 0, /^pass/],
  ["a lasting fault", 1e-3, () => 0.1, /^diverged.*was allowed/],
  ["one stray value", 1e-3, (step) => Number(step === 6), /^pass/],
  ["one NaN", 1e-3, (step) => (step === 6 ? Number.NaN : 0), /^diverged/],
  ["noise as large as the loss", 3, () => 0, "lacks a quiet value"],
])("a noisy loss is judged within its noise: %s", ([, size, fault, expected]) => {
  const runs = [3, 4, 5].map((run) => noisy(RESUMED, run, size, fault));
  expect(verdictOf(judgeOutputs(noisy(STEPS, 1, size), [{ runs }], { second: noisy(STEPS, 2, size) }))).toMatch(
    expected,
  );
});

test("restarts that differ from each other have lost their seed, if undisturbed runs do not", () => {
  expect(verdictOf(judgeOutputs(steady, [{ runs: [3, 4].map((run) => noisy(RESUMED, run, 0.01)) }]))).toMatch(
    /^diverged/,
  );
});

test("a last digit that flickers between undisturbed runs may do so in a restart", () => {
  const flickering = (steps: number[], at: number, by = 0.0001) =>
    printing(steps, (step) => `loss=${(lossAt(step) + (step >= at ? by : 0)).toFixed(4)}`);
  const second = printing(STEPS, (step) => `loss=${step === 3 ? 3.3334 : lossAt(step)}`);
  expect(verdict(flickering(RESUMED, 6), {}, steady, { second })).toBe("pass");
  expect(verdict(flickering(RESUMED, 6, 0.0003), {}, steady, { second })).toMatch(/^diverged/);
  expect(verdict(flickering(RESUMED, 6))).toMatch(/^diverged/);
});

test("the last bit of a float32 may flip at once, though it flipped only late where the noise was measured", () => {
  const off = (steps: number[], at: number[], share = 2 ** -23) =>
    printing(steps, (step) => `loss=${Math.fround(lossAt(step) * (at.includes(step) ? 1 + share : 1))}`);
  const measured = { runs: [[], [15], [16]].map((at) => off(range(5, 16), at)) };
  const withLateRestart = (share?: number) =>
    verdictOf(
      judgeOutputs(off(range(1, 16), []), [measured, { runs: [off([15, 16], [15, 16], share)] }], {
        second: off(range(1, 16), [9, 12]),
      }),
    );
  expect(withLateRestart()).toMatch(/^pass/);
  expect(withLateRestart(1e-5)).toMatch(/^diverged/);
});

test.for([
  ["operation_id", "pass"],
  ["threadId", "pass"],
  ["shard_id", "diverged"],
])("a count named %s that starts again with the process: %s", ([name, expected]) => {
  const counting = (steps: number[]) =>
    printing(
      steps,
      beside((step) => `${name}=${3 * steps.indexOf(step) + 2}`),
    );
  expect(verdict(counting(RESUMED), {}, counting(STEPS))).toContain(expected);
});

test("a clock is what moves when the run is slowed, whatever it is called", () => {
  const timed = (steps: number[], name: string, pace: number) =>
    printing(
      steps,
      beside((step) => `${name}=${(pace * (step - (steps[0] as number) + 1) ** 1.1).toFixed(2)}`),
    );
  const slowedTo = (name: string, pace: number, repeats: number) => {
    const normal = timed(RESUMED, name, 1);
    const runs: Ran[] = [normal, [timed(RESUMED, name, pace), SLOWED], ...Array(repeats).fill(normal)];
    return verdictOf(judgeOutputs(timed(STEPS, name, 1), [{ runs }]));
  };
  expect([slowedTo("cost", 3, 0), slowedTo("cost", 1.2, 1), slowedTo("cost", 0.3, 0)]).toEqual([
    "pass",
    "pass",
    "pass",
  ]);
  expect([slowedTo("time", 1, 0), slowedTo("cost", 1.05, 1)]).toEqual([
    expect.stringMatching("time differs"),
    expect.stringMatching("cost differs"),
  ]);
});

test("a gauge's name counts only where it barely moves, and a count of the process's lines is none of the run's", () => {
  const local = (steps: number[], value: (turn: number) => string) =>
    printing(
      steps,
      beside((step) => value(step - (steps[0] as number))),
    );
  const of = (value: (turn: number) => string) => verdict(local(RESUMED, value), {}, local(STEPS, value));
  expect([of((turn) => `mem=${Math.min(turn, 1)}`), of((turn) => `n=${turn + 1}`)]).toEqual(["pass", "pass"]);
  for (const value of [
    (turn: number) => `best=${Math.min(turn, 1)}`,
    (turn: number) => `mem=${turn ** 2}`,
    (turn: number) => `n=${2 * turn}`,
  ])
    expect(of(value)).toMatch(/^diverged/);
});

const meanOf = (steps: number[]) => steps.reduce((sum, step) => sum + lossAt(step), 0) / steps.length;

test("a mean since the restart is no difference, but the best so far is", () => {
  const withMean = (steps: number[]) =>
    printing(
      steps,
      beside((step) => `smooth=${meanOf(range(steps[0] as number, step)).toFixed(4)}`),
    );
  expect(verdict(withMean(RESUMED), {}, withMean(STEPS))).toBe("pass");
  const withWorst = (steps: number[]) =>
    printing(
      steps,
      beside(() => `worst=${lossAt(steps[0] as number)}`),
    );
  expect(verdict(withWorst(RESUMED), {}, withWorst(STEPS))).toMatch("worst differs");

  const onlyMean = (steps: number[], off = 0) =>
    printing(steps, (step) => `loss=${(meanOf(range(steps[0] as number, step)) + off).toFixed(6)}`);
  expect(verdict(onlyMean(RESUMED), {}, onlyMean(STEPS))).toBe("pass");
  expect(verdict(onlyMean(RESUMED, 0.01), {}, onlyMean(STEPS))).toMatch(/^diverged/);
});

test.for([1, 0.001, 512])("a count of %d a step that a restart adds to twice is no mean since the restart", (each) => {
  const seen = (steps: number[], twice = 0) =>
    printing(
      steps,
      beside((step) => `seen=${((step + twice) * each).toFixed(8)}`),
    );
  expect(verdict(seen(RESUMED), {}, seen(STEPS))).toBe("pass");
  expect(verdict(seen(RESUMED, 4), {}, seen(STEPS))).toMatch("seen differs");
});

test.for<[number[], number[], boolean | undefined, string]>([
  [[4, 6, 8], [4], undefined, "pass"],
  [[4, 6, 8], [4], true, "pass"],
  [[4, 6, 8], [4], false, "loss differs at step 4"],
  [[4, 6, 8], [4, 6], true, "loss differs at step 6"],
  [[8], [8], true, "may be a mean"],
  [[8], [8], false, "loss differs at step 8"],
])(
  "lines at %j, off at %j, after a save that fell between lines (%s): %s",
  ([steps, wrong, betweenLines, expected]) => {
    expect(verdict(printing(steps, offAt(...wrong)), { betweenLines }, printing([2, 4, 6, 8]))).toMatch(expected);
  },
);

test("a series that was seen to be a mean may differ on a last line too, but an evaluation never", () => {
  const trials = [{ runs: [printing([6, 8], offAt(6))] }, { runs: [printing([8], offAt(8))] }];
  expect(verdictOf(judgeOutputs(printing([2, 4, 6, 8]), trials))).toBe("pass");
  const evaluating = (text: string) => text.replaceAll("loss", "val_loss");
  expect(verdict(evaluating(printing([6, 8], offAt(6))), {}, evaluating(printing([2, 4, 6, 8])))).toMatch(/^diverged/);
});

test("a line that stops coming is missing, unless it only falls on other steps", () => {
  const withNorm = (steps: number[], at: number[]) =>
    printing(steps, (step) => `loss=${lossAt(step)}${at.includes(step) ? `\nnorm=${step}` : ""}`);
  const against = withNorm(STEPS, [3, 6]);
  expect(verdict(withNorm(RESUMED, []), {}, against)).toMatch("norm is missing at step 6");
  expect(verdict(withNorm(RESUMED, [7]), {}, against)).toBe("pass");
  expect(verdict(withNorm([6, 7, 8], []), {}, against)).toBe("pass");
  expect(verdict(withNorm(RESUMED, []), {}, withNorm(STEPS, [6]))).toBe("pass");
  const both = beside((step) => `norm=${step ** 2}`);
  expect(verdict(printing([5]) + printing([6, 7, 8], both), {}, printing(STEPS, both))).toMatch(
    "norm is missing at step 5",
  );
  expect(verdict(printing([5]) + printing([6, 7, 8], both), {}, printing([1]) + printing(range(2, 8), both))).toBe(
    "pass",
  );
});

test.for([
  ["mean_score=1.5", "pass"],
  ["train_loss=1.5", "pass"],
  ["samples=15", "pass"],
  ["top=1.5\ntop=2.5", "pass"],
  ["final loss=1.5", "differs at the end"],
  ["accuracy=1.5", "differs at the end"],
  ["test_loss=15", "differs at the end"],
])("the closing line %j may differ: %s", ([closing = "", expected = ""]) => {
  expect(verdict(sound + closing.replace("5", "7"), {}, steady + closing)).toMatch(expected);
});

test("a closing evaluation must be there, unless no step was left", () => {
  expect(verdict(sound, {}, `${steady}test_loss=1.5`)).toMatch("test_loss is missing at the end");
  expect(verdict("", { reached: 7 }, `${steady}test_loss=1.5`)).toBe("lacks a pick-up");
  expect(verdict(sound, {}, `${steady}accuracy=1.5`)).toBe("pass");
});

test("a bar may drop frames, and then show a neighbouring step's number", () => {
  const drawing = (steps: number[], lag = 0) =>
    steps.map((step) => `${step}/8 [00:01<00:02, loss=${lossAt(step - lag)}]`).join("\r");
  expect(verdict(drawing([4, 6, 8], 1), {}, drawing(STEPS))).toBe("pass");
  expect(verdict(drawing([4, 6, 8], 2), {}, drawing(STEPS))).toMatch(/^diverged/);
  expect(verdict(drawing(RESUMED, 1), {}, drawing(STEPS))).toMatch("differs at step 6");
});

test("ranks must pick up together and keep their own values, with names or without", () => {
  const ranks = (tag: string, ...firsts: number[]) =>
    STEPS.flatMap((step) =>
      firsts
        .flatMap((first, rank) =>
          step < first ? [] : `${tag && `${tag}=${rank}`} step=${step} loss=${lossAt(step) + rank}`,
        )
        .reverse(),
    ).join("\n");
  expect(verdict(ranks("rank", 5, 4), {}, ranks("rank", 1, 1))).toBe(
    "ranks-disagree: The ranks picked up at different steps: rank 0 at step 5, rank 1 at step 4",
  );
  expect(verdict(ranks("rank", 5, 4), {}, ranks("rank", 5, 1))).toBe("pass");
  expect(verdict(ranks("rank", 5), {}, ranks("rank", 1, 1))).toMatch("loss on rank 1 is missing");
  expect(verdict(ranks("", 5, 3), {}, ranks("", 1, 1))).toMatch("one at step 3, one at step 5");
  expect(verdict(ranks("", 5, 4), {}, ranks("", 1, 1))).toBe("pass");
  expect(verdict(ranks("", 5), {}, ranks("", 1, 1))).toMatch("differs at step 6");
  expect(verdict(sound + sound, {}, ranks("", 1, 1))).toMatch("3 and 2 undisturbed, 2 and 2 after");
});

const model = (digest: string, written = true, inState = false): EventBody => ({
  type: "artifact",
  attempt: 1,
  path: "model",
  digest,
  written,
  inState,
});

test.for<[EventBody[], Partial<Trial>, string]>([
  [[model("same")], {}, "pass"],
  [[model("other")], {}, "model differs"],
  [[], {}, "model is missing"],
  [[model("same", false)], {}, "model is stale"],
  [[model("other", false, true)], {}, "model is stale"],
  [[model("same", false, true)], {}, "pass"],
  [[], { at: 1 }, "lacks an artifact"],
  [[], { isCleanUp: true }, "lacks an artifact"],
])("the artifacts %j after the kill %j: %s", ([events, kill, expected]) => {
  expect(verdict([sound, ...events], kill, [steady, model("same")])).toMatch(expected);
});

test("an artifact earns a pass with no steps only if the restart did less work, and none at all if restarts differ in it", () => {
  const used = (writes: number, ...read: string[]): EventBody => ({ type: "files-used", attempt: 1, read, writes });
  const silent = (...events: EventBody[]) => verdict(["", model("same"), ...events], {}, ["", model("same"), used(4)]);
  expect([silent(used(2, "state")), silent(used(4, "state")), silent(used(2)), silent()]).toEqual([
    "pass",
    ...Array(3).fill("lacks a pick-up"),
  ]);
  const runs: Ran[] = [
    [sound, model("c")],
    [sound, model("d")],
  ];
  expect(verdictOf(judgeOutputs([steady, model("a")], [{ runs }], { second: [steady, model("b")] }))).toBe(
    "lacks an artifact",
  );
  expect(verdictOf(judgeOutputs([steady, model("a")], [{ runs }]))).toMatch("model differs");
});

/** Restarts in order of time, as the first step that each prints, the step reached, and the files of its save. */
function lostWorkIn(...restarts: [first: number, reached: number, files?: string[], more?: Partial<Trial>][]) {
  const trials = restarts.map(([first, reached, files, more], index) => {
    return {
      runs: [printing(range(first, 8))],
      reached: reached - 1,
      previous: index - 1,
      save: files && { files },
      ...more,
    };
  });
  return verdictOf(judgeOutputs(steady, trials));
}

test("work is lost by going back, by passing over a finished save, or by using none", () => {
  expect(lostWorkIn([3, 2, ["a"]], [3, 4], [5, 4, ["a"]])).toBe("pass");
  expect(lostWorkIn([3, 2, ["a"]], [1, 4])).toBe(
    "lost-work: The restart started over at step 1, though a restart from an earlier moment picked up at step 3",
  );
  expect(lostWorkIn([3, 2, ["a"]], [1, 8, undefined, { isCleanUp: true }])).toBe("pass");
  expect(lostWorkIn([3, 2, ["a"]], [3, 5, ["a", "best"]])).toMatch(
    "went back to step 3, though a save was finished after step 5",
  );
  expect(lostWorkIn([3, 2, ["a"]], [3, 5, ["plot"]])).toBe("pass");
  expect(lostWorkIn([3, 2, ["a", "b"]], [5, 4, ["a"]], [5, 7, ["a"]])).toMatch(/^lost-work/);
  expect(lostWorkIn([3, 2, ["a"]], [3, 3, ["a"]])).toBe("pass");
  expect(lostWorkIn([1, 4, ["a"]])).toMatch("though it had saved by step 4");
  expect(lostWorkIn([1, 1, ["a"], { betweenLines: false }])).toMatch(/^lost-work/);
  for (const save of [
    [1, 4, []],
    [1, 8, ["a"]],
    [1, 0, ["a"]],
    [1, 1, ["a"]],
  ] as [number, number, string[]][])
    expect(lostWorkIn(save)).toBe("lacks a pick-up");
  expect(lostWorkIn([3, 5, undefined, { floor: { step: 4, by: "signal" } }])).toMatch(
    "the signal should have caused a save at step 5",
  );
});

test("a save that is written in the background is placed by where it leads, and not by the line that it landed at", () => {
  const lateDelete = (first: number) => lostWorkIn([2, 3, ["a"]], [first, 6], [first, 6, ["a"]]);
  expect(lateDelete(5)).toBe("pass");
  expect(lateDelete(2)).toMatch("went back to step 2, though a save was finished");
  expect(lostWorkIn([3, 2, ["a"]], [3, 6, [], { save: { files: ["a"], begun: 1 } }])).toBe("pass");
});

test("saves that only a signal's handler leads restarts to are lost work, if they are of the sort that it saves", () => {
  const afterSignal: Trial = {
    runs: [[sound, { type: "files-used", attempt: 1, read: ["marker", "save-4"] }]],
    reached: 3,
  };
  const saving = (file: string) =>
    verdictOf(judgeOutputs(steady, [{ runs: [steady], reached: 5, save: { files: [file] } }, afterSignal]));
  expect([saving("save-#"), saving("plot-#")]).toEqual([expect.stringMatching(/^lost-work/), "pass"]);
});

test("rows that are gone from a metric file are lost, unless they may be from after the save", () => {
  const gone = (index: number): EventBody => {
    return { type: "rows-gone", attempt: 1, file: "log.csv", had: 4, count: 1, index, counters: { step: 2 } };
  };
  expect(verdict([sound, gone(1)])).toMatch(
    "lost-log: The restart left log.csv without 1 of the 4 rows that it had, from step 2",
  );
  const everyOther = printing([2, 4, 6, 8]);
  expect(verdict([printing([4, 7]), gone(2)], {}, everyOther)).toBe("pass");
  expect(verdict([printing([4, 7]), gone(0)], {}, everyOther)).toMatch(/^lost-log/);
  expect(verdict([steady, gone(0)])).toBe("lacks a pick-up");
  expect(verdict([sound, gone(0)], {}, steady, { ignore: ["log.csv"] })).toBe("pass");
});

test("a torn state that picks up far ahead sets no mark for the later ones", () => {
  const trials = [{ runs: [printing([7, 8], offAt(7))] }, { runs: [sound], previous: 0 }];
  expect(judgeOutputs(steady, trials).inspections[1]?.problem).toBeUndefined();
  const finished = [{ ...trials[0], save: { files: [] } }, trials[1]] as Trial[];
  expect(judgeOutputs(steady, finished).inspections[1]?.problem?.kind).toBe("lost-work");
});
