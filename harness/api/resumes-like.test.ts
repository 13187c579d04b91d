import { expect, test } from "vitest";
import { historyOf } from "../../fixtures/unit/histories.ts";
import { range } from "../../fixtures/unit/outputs.ts";
import type { EventBody, History, Metrics } from "../history/events.ts";
import { checkResumesLike } from "./resumes-like.ts";

/** One list of steps for each attempt. */
function run(
  attempts: number[][],
  metrics = (step: number, _attempt: number): Metrics => ({ loss: step }),
  status: "Completed" | "Failed" = "Completed",
): History {
  const events = attempts.flatMap((steps, index): EventBody[] => [
    { type: "attempt-started", attempt: index + 1, hosts: ["a"], restoredFiles: index },
    ...steps.map(
      (step) => ({ type: "step", attempt: index + 1, host: "a", step, metrics: metrics(step, index + 1) }) as const,
    ),
  ]);
  events.push({ type: "run-ended", status });
  return historyOf(...events);
}

const steady = run([[1, 2, 3, 4, 5]]);
const sound = [
  [1, 2, 3],
  [3, 4, 5],
];
const offBy = (amount: number) =>
  run(sound, (step, attempt) => ({ loss: step + (attempt > 1 && step > 3 ? amount : 0) }));

test.for([
  ["steps since the last save run twice", run(sound), "pass", "Picked up at step 3, and 3 steps agree on loss"],
  [
    "a saved step's line is lost to the kill",
    run([
      [1, 2],
      [4, 5],
    ]),
    "pass",
    "Picked up at step 4",
  ],
  ["a value differs", offBy(0.5), "diverged", "loss differs at step 4 on a: steady 4, resumed 4.5"],
  ["a value becomes NaN", offBy(Number.NaN), "diverged", "resumed NaN"],
  [
    "a metric disappears",
    run(sound, (step, attempt): Metrics => (attempt > 1 ? { other: 1 } : { loss: step })),
    "diverged",
    "loss is missing at step 4",
  ],
  [
    "it starts over",
    run([
      [1, 2, 3],
      [1, 2, 3, 4, 5],
    ]),
    "lost-work",
    "started over",
  ],
  ["a later restart goes further back", run([[1, 2, 3], [4], [2, 3, 4, 5]]), "lost-work", "went back to step 2"],
  ["steps are skipped", run([[1], [4, 5]]), "wrong-steps", "skipped step 2"],
  [
    "it runs too far",
    run([
      [1, 2],
      [3, 4, 5, 6],
    ]),
    "wrong-steps",
    "ended at step 6, and the steady run at step 5",
  ],
  ["it prints nothing", run([[], []]), "wrong-steps", "without running a step"],
  ["it stops early", run([[1, 2, 3], []]), "wrong-steps", "without running a step"],
  ["the restart fails", run([[1, 2], []], undefined, "Failed"), "restart-failed", "ended Failed"],
  ["two restarts pick up at the same save", run([[1, 2, 3], [3], [3, 4, 5]]), "pass", "Picked up at step 3"],
  [
    "lines arrive out of order",
    run([
      [2, 1],
      [5, 3, 4],
    ]),
    "pass",
    "Picked up at step 3",
  ],
  ["it was never restarted", steady, "inconclusive", "never restarted"],
  ["nothing was left to resume", run([[1, 2, 3, 4, 5], []]), "inconclusive", "Place the fault earlier"],
  [
    "it is not deterministic",
    run(sound, () => ({ loss: 9 })),
    "inconclusive",
    "Nothing that depends on what was learned",
  ],
] as const)("%s", ([, resumed, result, message]) => {
  const verdict = checkResumesLike(resumed, steady);
  expect(verdict.outcome === "fail" ? verdict.kind : verdict.outcome).toBe(result);
  expect(verdict.message).toContain(message);
});

test("tolerances are bounds, and both kinds count", () => {
  const outcome = (tolerance: object) => checkResumesLike(offBy(0.5), steady, { tolerance }).outcome;
  expect([{ absolute: 0.5 }, { absolute: 0.49 }, { relative: 0.125 }, { relative: 0.12 }].map(outcome)).toEqual([
    "pass",
    "fail",
    "pass",
    "fail",
  ]);
});

test("clocks are left out unless asked for, and leaving out everything is no pass", () => {
  const timed = (attempts: number[][]) => run(attempts, (step, attempt) => ({ loss: step, time: attempt }));
  const outcome = (options: object) => checkResumesLike(timed(sound), timed([[1, 2, 3, 4, 5]]), options).outcome;
  expect([{}, { metrics: ["time"] }, { ignore: ["loss"] }, { metrics: ["los"] }].map(outcome)).toEqual([
    "pass",
    "fail",
    "inconclusive",
    "inconclusive",
  ]);
});

const judge = (resumed: History, against = steady, options = {}) => {
  const { outcome, message } = checkResumesLike(resumed, against, options);
  return `${outcome}: ${message}`;
};
const edited = ({ events }: History, edit: (event: EventBody) => EventBody | EventBody[]) =>
  historyOf(...events.flatMap(edit));
const without = (type: string, history: History) => edited(history, (event) => (event.type === type ? [] : event));
const twoMetrics = (step: number) => ({ loss: step, norm: 1 });

test("each kind of missing evidence is named", () => {
  expect(judge(run(sound), run([[1, 2]], undefined, "Failed"))).toBe("inconclusive: The steady run did not complete.");
  expect(judge(run(sound), without("run-ended", steady))).toBe("inconclusive: The steady run did not complete.");
  expect(judge(run(sound), run([[]]))).toMatch("inconclusive: No step was seen in the steady run");
  expect(judge(without("run-ended", run(sound)))).toMatch(/^inconclusive: .* has no end/);
  expect(judge(run(sound), run([[1]], twoMetrics), { metrics: ["loss", "nrom"] })).toMatch(
    'never printed "nrom". It printed: loss, norm.',
  );
  expect(judge(run(sound), steady, { ignore: ["loss"] })).toMatch(
    "inconclusive: Nothing that depends on what was learned",
  );
  expect(() => judge(run(sound), steady, { metrics: [] })).toThrow("comparison options");
});

test("starting over is no fault while nothing was restored, and no proof either", () => {
  const emptyUntil = (attempt: number, history: History) =>
    edited(history, (event) =>
      event.type === "attempt-started" && event.attempt <= attempt ? { ...event, restoredFiles: 0 } : event,
    );
  const startsOver = run([
    [1, 2],
    [1, 2, 3, 4, 5],
  ]);
  expect(judge(emptyUntil(2, startsOver))).toMatch("inconclusive: No checkpoint had reached S3");
  expect(judge(without("attempt-started", startsOver))).toMatch("fail: Attempt 2 started over");
  expect(judge(emptyUntil(2, run([[1], [1, 2, 3], [3, 4, 5]])))).toMatch(/^pass/);
  expect(judge(emptyUntil(2, run(sound)))).toMatch(/^pass/);
});

test("a kill between two lines of a step loses no metric, and the steady run's lines may be out of order", () => {
  const cutShort = run(
    [
      [1, 2],
      [3, 4, 5],
    ],
    (step) => (step === 2 ? { loss: step } : twoMetrics(step)),
  );
  expect(judge(cutShort, run([[5, 1, 2, 3, 4]], twoMetrics))).toBe(
    "pass: Picked up at step 3, and 3 steps agree on loss.",
  );
});

test("every rank on a host must match, in any order", () => {
  const withRanks = (history: History, ranks: (attempt: number) => number[]) =>
    edited(history, (event) =>
      event.type === "step"
        ? ranks(event.attempt).map((rank) => ({ ...event, metrics: { loss: event.step + rank } }))
        : event,
    );
  const both = withRanks(steady, () => [0, 1]);
  expect(
    judge(
      withRanks(run(sound), () => [1, 0]),
      both,
    ),
  ).toMatch(/^pass/);
  expect(
    judge(
      withRanks(run(sound), (attempt) => [0, attempt > 1 ? 0 : 1]),
      both,
    ),
  ).toMatch("steady 3 and 4, resumed 3 and 3");
});

test("hosts must pick up together, and each keep its own values", () => {
  const withHost = (first: History, second: History) =>
    historyOf(
      ...first.events,
      ...second.events.flatMap((event) => (event.type === "step" ? { ...event, host: "b" } : [])),
    );
  const both = withHost(steady, steady);
  expect(judge(withHost(run(sound), run(sound)), both)).toMatch(/^pass/);
  expect(judge(withHost(run(sound), offBy(1)), both)).toMatch("loss differs at step 4 on b");
  expect(
    judge(
      withHost(
        run(sound),
        run([
          [1, 2, 3],
          [4, 5],
        ]),
      ),
      both,
    ),
  ).toMatch("different steps: a at step 3, b at step 4");
});

const LONG = [range(1, 12), range(10, 20)];
const falling = (attempts: number[][], offset: (step: number, attempt: number) => number) =>
  run(attempts, (step, attempt) => ({ loss: 10 / step + offset(step, attempt) }));

test("a noisy job is judged within the noise that it showed before the fault", () => {
  const quiet = falling([range(1, 20)], () => 0);
  const noise = (step: number) => 1e-3 * Math.sin(step);
  expect(
    judge(
      falling(LONG, (step, attempt) => attempt * noise(step)),
      quiet,
    ),
  ).toMatch(/^pass.*within the noise/);
  expect(
    judge(
      falling(LONG, (step, attempt) => noise(step) + (attempt - 1) / 10),
      quiet,
    ),
  ).toMatch("fail: loss differs at step 10");
});

test("an unseeded job passes only if the steps that it ran twice are the same both times", () => {
  const other = falling([range(1, 20)], () => 2);
  expect(
    judge(
      falling(LONG, () => 0),
      other,
    ),
  ).toMatch(/^pass/);
  expect(
    judge(
      falling(LONG, (step, attempt) => (attempt > 1 && step > 10 ? 0.1 : 0)),
      other,
    ),
  ).toMatch("fail: loss differs at step 11 on a: before the kill");
});

test("a value that keeps time with the lines is a clock, and so is the time of day", () => {
  const timed = (attempts: number[][], jitter: number) => {
    const history = run(attempts, (step) => ({ loss: step }));
    const events = history.events.map((event, index) => {
      const at = 1.8e12 + jitter * 1e6 + 100 * index;
      if (event.type !== "step") return { ...event, at };
      const turn = event.step - (attempts[event.attempt - 1]?.[0] ?? 0);
      return { ...event, at, metrics: { ...event.metrics, spent: turn / 10 + jitter * 1e-4 * turn, now: at / 1000 } };
    });
    return { ...history, events };
  };
  expect(judge(timed(LONG, 1), timed([range(1, 20)], 0))).toBe(
    "pass: Picked up at step 10, and 11 steps agree on loss. Left out, because they follow the clock or the process: spent, now.",
  );
});
