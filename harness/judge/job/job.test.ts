import { expect, test } from "vitest";
import type { EventBody, History } from "../../history/events.ts";
import { readBaseline } from "../../model/baseline.ts";
import { judgeJob } from "./job.ts";

interface Attempt {
  from: number;
  to: number;
  line?: (step: number) => string;
  /** The file that it writes after a step. By default it saves after every fourth. */
  writes?: (step: number) => string | false;
  endsWith?: EventBody[];
}

const lossAt = (step: number) => (0.8 ** step).toFixed(6);

function judged(...attempts: Attempt[]) {
  let uploads = 0;
  const bodies = attempts.flatMap((each, index): EventBody[] => {
    const { from, to, line = (step) => `step=${step} loss=${lossAt(step)}` } = each;
    const { writes = (step) => step % 4 === 0 && `save-${step}` } = each;
    const place = { attempt: index + 1, host: "algo-1" };
    const events: EventBody[] = [{ type: "attempt-started", ...place, hosts: [], restoredFiles: uploads }];
    for (let step = from; step <= to; step++) {
      events.push({ type: "output", ...place, line: line(step) });
      const path = writes(step);
      if (path) events.push({ type: "file-synced", ...place, path, change: "uploaded" });
      if (path) uploads++;
    }
    return [...events, ...(each.endsWith ?? [])];
  });
  const history: History = { path: "", events: bodies.map((body, at) => ({ ...body, at, writtenAt: at })) };
  const options = { ignore: [], tolerance: { absolute: 0, relative: 0 }, baseline: readBaseline() };
  const { findings, doubt, judgements } = judgeJob(history, options);
  const lack = doubt?.lacks === "an answer" ? doubt.unknown[0]?.reason : doubt?.lacks;
  return findings[0]?.problem.kind ?? lack ?? `sound on ${judgements.at(-1)?.proof.series.map(({ name }) => name)}`;
}

const killed = { from: 1, to: 15 };
const withOther = (other: (step: number) => string) => (step: number) =>
  `step=${step} loss=${lossAt(step)} ${other(step)}`;

test.for<[string, Attempt[], string]>([
  ["picks up at the last save", [killed, { from: 13, to: 20 }], "sound on loss"],
  ["falls back on the save before", [killed, { from: 9, to: 20 }], "sound on loss"],
  [
    "repeats no step",
    [
      { from: 1, to: 12 },
      { from: 13, to: 20 },
    ],
    "a learned value",
  ],
  [
    "lost the line of the step that it saved",
    [
      { from: 1, to: 11 },
      { from: 13, to: 20 },
    ],
    "a learned value",
  ],
  ["goes back two saves", [killed, { from: 5, to: 20 }], "lost-work"],
  ["starts over", [killed, { from: 1, to: 20 }], "lost-work"],
  [
    "starts over with another seed",
    [killed, { from: 1, to: 20, line: (step) => `step=${step} loss=${0.81 ** step}` }],
    "lost-work",
  ],
  ["starts over the second time", [killed, { from: 13, to: 18 }, { from: 1, to: 20 }], "lost-work"],
  [
    "never saves",
    [
      { ...killed, writes: () => false },
      { from: 1, to: 20, writes: () => false },
    ],
    "a pick-up",
  ],
  [
    "was killed before its first save",
    [
      { from: 1, to: 3 },
      { from: 1, to: 20 },
    ],
    "a pick-up",
  ],
  [
    "had only a log by then",
    [
      { from: 1, to: 3, writes: () => "log" },
      { from: 1, to: 20 },
    ],
    "a pick-up",
  ],
  ["skips steps", [killed, { from: 19, to: 30 }], "wrong-steps"],
  [
    "lost its weights",
    [killed, { from: 13, to: 20, line: (step) => `step=${step} loss=${lossAt(step - 12)}` }],
    "diverged",
  ],
  [
    "counts anew",
    [killed, { from: 1, to: 8, line: (step) => `step=${step} loss=${lossAt(step + 12)}` }],
    "sound on loss",
  ],
  [
    "counts anew, and repeats no step",
    [killed, { from: 1, to: 8, line: (step) => `step=${step} loss=${lossAt(step + 15)}` }],
    "a pick-up",
  ],
  ["prints nothing", [killed, { from: 1, to: 0 }], "a pick-up"],
  [
    "has a clock of no telling name",
    [
      { ...killed, line: withOther((step) => `q=${Math.sin(step)}`) },
      { from: 13, to: 20, line: withOther((step) => `q=${Math.cos(step)}`) },
    ],
    "may be a clock",
  ],
  [
    "begins its schedule again",
    [
      { ...killed, line: withOther((step) => `lr=${1 / step}`) },
      { from: 13, to: 20, line: withOther((step) => `lr=${1 / (step - 12)}`) },
    ],
    "diverged",
  ],
  [
    "writes a sample after each step, and saves seldom",
    [
      { ...killed, writes: (step) => (step % 6 === 0 ? `save-${step}` : `sample-${step}`) },
      { from: 7, to: 20 },
    ],
    "sound on loss",
  ],
])("a job that %s", ([, attempts, expected]) => {
  expect(judged(...attempts)).toBe(expected);
});

test("a restart that fails is blamed, unless a fault ended it", () => {
  const failed = { type: "run-ended", status: "Failed" } as const;
  const struck = { type: "fault-fired", attempt: 2, fault: { kind: "host-kill", afterStep: 20 } } as const;
  expect(judged(killed, { from: 13, to: 20, endsWith: [failed] })).toBe("restart-failed");
  expect(judged(killed, { from: 13, to: 20, endsWith: [struck, failed] })).toBe("sound on loss");
});

test.for(["loss", "critic"])("%s is compared though it falls by as much as the time that passes", (name) => {
  // Each event takes a millisecond here.
  const line = (lost: number) => (step: number) => `step=${step} ${name}=${(300 - step + lost / step).toFixed(3)}`;
  const first = { from: 1, to: 203, line: line(1), writes: (step: number) => step % 100 === 0 && `save-${step}` };
  expect(judged(first, { ...first, from: 201, to: 220 })).toBe(`sound on ${name}`);
  expect(judged(first, { ...first, from: 201, to: 220, line: line(900) })).toBe("diverged");
});
