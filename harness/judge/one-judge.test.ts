import { expect, test } from "vitest";
import { alone, besideSteady, inRestarts, type Program, sweep, verdictOf } from "../../fixtures/unit/simulated.ts";
import type { EventBody } from "../history/events.ts";

const HABITS: Record<string, Program> = {
  seeded: {},
  unseeded: { unseeded: true },
  noisy: { noise: 1e-5 },
  "unseeded and noisy": { unseeded: true, noise: 1e-5 },
  "two hosts": { hosts: ["algo-1", "algo-2"] },
};

const attemptOf = ([first]: EventBody[]) => (first as { attempt: number }).attempt;
const upTo = (step: number, events: EventBody[]) =>
  events.slice(
    0,
    events.findIndex((event) => event.type === "output" && event.line.startsWith(`step=${step} `)),
  );

/** Each restart, with its verdict without the probe and with it. */
const RESTARTS: [string, Program, string, string?][] = [
  ["is sound", {}, "pass"],
  ["draws the same random numbers", { draws: true }, "pass"],
  ["prints a count of its own steps", { prints: (_, { own }) => `n=${own}` }, "pass"],
  [
    "prints how long a step took",
    { prints: (_, { chance, isSlowed }) => `time=${(isSlowed ? 9 : 2) + chance}` },
    "pass",
  ],
  ["loses its weights", { loads: () => ({ weight: 5.5 }) }, "diverged", "diverged weights"],
  ["loses one of two models", { loads: () => ({ critic: 3 }) }, "diverged", "diverged weights"],
  ["loses its optimizer", { loads: () => ({ momentum: 0 }) }, "diverged", "diverged optimizer"],
  ["loses its schedule", { loads: () => ({ decays: 0 }) }, "diverged", "diverged schedule"],
  ["loses its frozen backbone", { loads: () => ({ frozen: 1.1 }) }, "diverged", "diverged weights"],
  ["loses its place in the data", { loads: () => ({ batch: 0 }) }, "diverged", "diverged data"],
  ["loses its random state", { draws: true, loads: () => ({ draws: 0 }) }, "diverged", "diverged random"],
  [
    "loses the last host's weights",
    { loads: (_, { host }) => (host === "algo-1" ? {} : { weight: 5.5 }), hosts: ["algo-1", "algo-2"] },
    "diverged",
    "diverged weights",
  ],
  [
    "prints NaN after the steps that it repeats",
    {
      leaves: inRestarts("output", (event) => ({
        ...event,
        line: event.line.replace(/^(step=1[4-6] loss=)\S+/, "$1nan"),
      })),
    },
    "diverged",
  ],
  ["skips steps", { loads: () => ({ step: 14 }) }, "wrong-steps"],
  [
    "starts over",
    { loads: () => ({ step: 0, weight: 5, momentum: 0, decays: 0, critic: 3, average: 5, batch: 0 }) },
    "lost-work",
  ],
  [
    "crashes",
    {
      leaves: (events, { isRestart }) => {
        const exit = { type: "host-exited", attempt: attemptOf(events), host: "algo-1", code: 1 } as const;
        return isRestart ? [...upTo(10, events), exit, { type: "run-ended", status: "Failed" }] : events;
      },
    },
    "restart-failed",
  ],
  [
    "stalls",
    {
      leaves: (events, { isRestart }) => {
        // A sweep's watchdog ends it, or else the job's time limit does.
        const end =
          attemptOf(events) === 1
            ? ({ type: "cut-off", attempt: 1, because: "hang" } as const)
            : ({ type: "run-ended", status: "Stopped", reason: "MaxRuntimeExceeded", at: 5000 } as const);
        return isRestart ? [...upTo(11, events), end] : events;
      },
    },
    "hang",
  ],
  [
    "begins its metric file anew",
    {
      leaves: inRestarts("attempt-started", (event) => [
        event,
        {
          type: "rows-gone",
          attempt: event.attempt,
          file: "log.csv",
          had: 8,
          count: 8,
          index: 0,
          counters: { step: 1 },
        },
      ]),
    },
    "lost-log",
  ],
  [
    "ships no model, which its first attempt had written",
    {
      leaves: (events, { isRestart }) => {
        const model = { path: "/opt/ml/model/best.pt", digest: "1", written: true, inState: false, isShipped: true };
        return isRestart ? events : [...events, { type: "artifact", attempt: 1, ...model }];
      },
    },
    "diverged",
  ],
  [
    "writes a metric file that cannot be read",
    {
      leaves: inRestarts("attempt-started", (event) => [
        event,
        { type: "file-unread", attempt: event.attempt, path: "log.csv", because: "too large", detail: "16 MiB" },
      ]),
    },
    "inconclusive: unread",
  ],
];

const rows = RESTARTS.flatMap(([restart, program, plain, probed = plain]) =>
  Object.entries(HABITS).flatMap(([habit, habits]) => [
    { name: `${restart}: ${habit}`, program: { ...habits, ...program }, expected: plain },
    { name: `${restart}: ${habit}, probed`, program: { ...habits, ...program, probed: true }, expected: probed },
  ]),
);

test.for(rows)("a sweep, a job and up --check agree on a restart that $name", ({ program, expected }) => {
  const [ofSweep, ofJob, ofUp] = [sweep(program), besideSteady(program), alone(program)].map(verdictOf);
  expect({ ofSweep, ofJob, ofUp }).toEqual({ ofSweep: expected, ofJob: expected, ofUp: expected });
});

const everyWay = (program: Program) => [sweep(program), besideSteady(program), alone(program)].map(verdictOf);
const LOUD = { probed: true, noise: 0.3 };

test.for<[string, Program]>([
  ["noise as large as its effect", LOUD],
  ["an allowance", { probed: true, unseeded: true, draws: true, options: { allow: ["random", "data"] } }],
  ["a tolerance", { probed: true, options: { tolerance: { absolute: 9, relative: 0.9 } } }],
  ["a choice of metrics", { probed: true, options: { metrics: ["critic_loss"] } }],
  ["a kill straight after the save", { probed: true, unseeded: true, killedAfter: 8 }],
])("a lost optimizer is not hidden by %s", ([, program]) => {
  const loads = () => ({ momentum: 0, ...(program.draws && { draws: 7 }) });
  expect(everyWay({ ...program, loads })).toEqual(Array(3).fill("diverged optimizer"));
});

test("with that loss mended, they pass", () => {
  const redrawn: Program = { probed: true, unseeded: true, draws: true, loads: (_, { chance }) => ({ draws: chance }) };
  expect(everyWay({ ...redrawn, options: { allow: ["random"] } })).toEqual(Array(3).fill("pass"));
  expect(everyWay(redrawn)).toEqual(Array(3).fill("diverged random"));
  expect(everyWay({ probed: true, unseeded: true, killedAfter: 8 })).toEqual(Array(3).fill("pass"));
});

test("with less to go by, the verdict is inconclusive and never another", () => {
  expect(everyWay(LOUD)).toEqual(["pass", "pass", "inconclusive: may be noise"]);
  expect(everyWay({ killedAfter: 8 })).toEqual(["pass", "pass", "inconclusive: a learned value"]);
  expect(everyWay({ prints: (_, { chance }) => `q=${chance}` })).toEqual([
    "pass",
    "pass",
    "inconclusive: may be a clock",
  ]);
});

test("a program that prints no steps is placed by its weights, however it goes on from there", () => {
  const silent: Program = {
    probed: true,
    unseeded: true,
    draws: true,
    leaves: (events) => events.filter(({ type }) => type !== "output"),
    options: { allow: ["random"] },
  };
  const losing = (lost: object, killedAfter = 11) =>
    everyWay({ ...silent, killedAfter, loads: () => ({ draws: 1, ...lost }) });
  expect([losing({}), losing({}, 8)]).toEqual(Array(2).fill(Array(3).fill("pass")));
  expect(losing({ momentum: 0 })).toEqual(Array(3).fill("diverged optimizer"));
});
