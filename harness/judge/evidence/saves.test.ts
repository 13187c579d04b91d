import { expect, test } from "vitest";
import { judgeOutputs, printing, type Ran, range, verdictOf } from "../../../fixtures/unit/outputs.ts";
import * as simulated from "../../../fixtures/unit/simulated.ts";
import type { EventBody } from "../../history/events.ts";
import type { Fingerprint } from "../../history/inside.ts";

const { besideSteady, fingerprint, inRestarts, MODEL, sweep } = simulated;

const float = (name: string, value: number, more: Partial<Fingerprint> = {}) =>
  fingerprint(name, value, { kind: "float", ...more });
const whole = (name: string, value: number) => fingerprint(name, value, { kind: "whole" });
const logged = (value: number, count = 4) => fingerprint("log.#.norm", value, { kind: "logged", count });
const bytes = (digest: string): Fingerprint => ({ name: "", kind: "bytes", digest, size: 0, sketch: [] });

const save = (values: Fingerprint[], more = {}): EventBody => ({
  type: "save-read",
  attempt: 1,
  path: "state",
  values,
  ...more,
});
const READS: EventBody = { type: "files-used", attempt: 1, read: ["state"] };
const restart = (...events: EventBody[]): Ran => [printing(range(5, 8)), READS, ...events];

/** The last of the restarts is judged, and the others show its noise. */
function verdict(wanted: Fingerprint[], ...restarts: Fingerprint[][]) {
  const runs = restarts.map((values) => restart(save(values)));
  return verdictOf(judgeOutputs([printing(range(1, 8)), save(wanted)], [{ runs }], { second: printing(range(1, 8)) }));
}
const twice = (values: Fingerprint[]) => [values, values];

test.for<[string, Fingerprint[], Fingerprint[][], string | RegExp]>([
  [
    "a score that is a little off",
    [float("best", 1)],
    twice([float("best", 1.001)]),
    /differs .* in best, by up to 0.1%/,
  ],
  ["a score that was rounded", [float("best", 1)], twice([float("best", 1.0000001)]), "pass"],
  [
    "one of 900 floats that is off by 1e-5",
    [float("means", 30, { count: 900 })],
    twice([float("means", 30.00001, { count: 900 })]),
    /differs .* in means/,
  ],
  ["a score that is not known to be no clock", [float("best", 1)], [[float("best", 2)]], "may be a clock"],
  ["a duration", [float("spent", 1)], [[float("spent", 2)], [float("spent", 9)]], "pass"],
  ["a duration that is named as one", [float("elapsed", 1)], [[float("elapsed", 2)]], "pass"],
  [
    "a score that jitters, and is far off",
    [float("best", 1)],
    [[float("best", 2)], [float("best", 2.000001)]],
    "in best",
  ],
  ["a score that jitters", [float("best", 1)], [[float("best", 1.000001)], [float("best", 1.00001)]], "pass"],
  ["a float that became zero", [float("best", 1)], twice([whole("best", 0)]), "in best"],
  ["a zero that became a float", [whole("best", 0)], twice([float("best", 0.5)]), "in best"],
  ["a count", [whole("resumes", 0)], twice([whole("resumes", 1)]), "pass"],
  [
    "a float that is gone",
    [float("a", 1), float("b", 1)],
    twice([float("a", 1)]),
    "lacks values that the undisturbed run's has, under b",
  ],
  [
    "one of many tensors that is gone",
    [fingerprint("w.#", 1, { count: 3 })],
    twice([fingerprint("w.#", 1, { count: 2 })]),
    "under w.#",
  ],
  ["a key with a path in its name", [float("best.v0", 1)], twice([float("best.v1", 1)]), "pass"],
  ["one of like keys that is gone", [float("l1", 1), float("l2", 1)], twice([float("l1", 1)]), "under l2"],
  ["a tensor that is slightly off", [fingerprint("w", 1)], twice([fingerprint("w", 1 + 1e-9)]), "in w"],
  [
    "a tensor within its noise",
    [fingerprint("w", 1)],
    [[fingerprint("w", 1.00001)], [fingerprint("w", 1.00002)]],
    "pass",
  ],
  ["a tensor far outside it", [fingerprint("w", 1)], [[fingerprint("w", 1.01)], [fingerprint("w", 1.01001)]], "in w"],
  [
    "a quiet tensor beside a noisy one",
    [fingerprint("w", 1), fingerprint("m", 1)],
    [1.01, 1.02].map((noisy) => [fingerprint("w", noisy), fingerprint("m", 1.0001)]),
    "in m",
  ],
  ["a row of a log that is off", [logged(1)], twice([logged(2)]), "in log.#.norm"],
  ["a log that has lost rows", [logged(1)], twice([logged(0.5, 2)]), "under log.#.norm"],
  ["a log with repeated rows", [logged(1)], twice([logged(2, 5)]), "pass"],
  ["other bytes", [bytes("a")], twice([bytes("b")]), /state differs from the undisturbed run's$/],
  ["bytes that no two runs agree on", [bytes("a")], [[bytes("b")], [bytes("c")]], "pass"],
])("%s", ([, wanted, restarts, expected]) => {
  expect(verdict(wanted, ...restarts)).toMatch(expected);
});

test("a tensor that undisturbed runs agree on has no noise, however restarts differ in it", () => {
  const runs = [2, 3].map((value) => restart(save([fingerprint("ema", value)])));
  expect(verdictOf(judgeOutputs([printing(range(1, 8)), save([fingerprint("ema", 1)])], [{ runs }]))).toMatch("in ema");
});

test("a file with no tensors counts only if a restart reads it and trains on", () => {
  const of = (path: string, ...others: Ran[][]) => {
    const runs = [1, 2].map(() => restart(save([float("score", 2)], { path })));
    const trials = [{ runs }, ...others.map((each) => ({ runs: each, reached: 7 }))];
    return verdictOf(judgeOutputs([printing(range(1, 8)), save([float("score", 1)], { path })], trials));
  };
  expect(of("state")).toMatch("in score");
  expect(of("results", [["", { type: "files-used", attempt: 1, read: ["results"] }]])).toBe("pass");
});

test("such a file is named as left out", () => {
  const results = save([float("score", 1)], { path: "results" });
  const [inspection] = judgeOutputs([printing(range(1, 8)), results], [{ runs: [restart(results)] }]).inspections;
  expect(inspection?.answers.at(-1)).toMatchObject({ is: "unknown", reason: "no checkpoint", path: "results" });
});

test("saves are compared only at equal steps", () => {
  const at = (step: number, weight = 1 / step, best = 1) => [
    whole("step", step),
    fingerprint("w", weight),
    float("best", best),
  ];
  const reference: Ran = [
    printing(range(1, 8)),
    ...[3, 6].map((step) => save(at(step), { superseded: true })),
    save(at(8)),
  ];
  const of = (...events: EventBody[]) =>
    verdictOf(judgeOutputs(reference, [{ runs: [restart(...events), restart(...events)] }]));
  expect(of(save(at(7)))).toBe("pass");
  expect(of(save(at(8, 1 / 7)))).toMatch("in w");
  expect(of(save(at(4, 1 / 7)))).toMatch("in w");
  expect(of(save(at(6, 1 / 6, 2), { superseded: true }), save(at(8)))).toMatch("in best");
  expect(of(save(at(5, 1 / 5, 2), { superseded: true }), save(at(8)))).toBe("pass");
});

test("a save in a folder of the restart's own is compared by its name", () => {
  const saving = (path: string, value: number) => save([fingerprint("w", value)], { path });
  const of = (path: string) =>
    verdictOf(judgeOutputs([printing(range(1, 8)), saving("v0/step-8", 1)], [{ runs: [restart(saving(path, 2))] }]));
  expect([of("v1/step-8"), of("v1/step-7")]).toEqual([expect.stringMatching("v1/step-8 differs"), "pass"]);
});

const shipping = (values: Fingerprint[]) => inRestarts("artifact", (event) => ({ ...event, digest: "other", values }));

test.for<[string, simulated.Program, string, string?]>([
  ["none", { leaves: inRestarts("artifact", () => []) }, "diverged"],
  ["none, with another seed", { unseeded: true, leaves: inRestarts("artifact", () => []) }, "diverged"],
  ["other weights", { leaves: shipping([fingerprint("weight", 5)]) }, "diverged"],
  [
    "other weights, with another seed",
    { unseeded: true, leaves: shipping([fingerprint("weight", 5)]) },
    "diverged",
    "inconclusive: unlike its saves",
  ],
  ["a model that lacks a tensor, with another seed", { unseeded: true, leaves: shipping([]) }, "diverged"],
  [
    "the same weights in other bytes",
    { leaves: inRestarts("artifact", (event) => ({ ...event, digest: "other" })) },
    "pass",
  ],
  [
    "other weights, which are ignored",
    { leaves: shipping([fingerprint("weight", 5)]), options: { ignore: [MODEL] } },
    "pass",
  ],
])("a restart that ships %s", ([, program, ofSweep, ofJob = ofSweep]) => {
  expect([sweep(program), besideSteady(program)].map(simulated.verdictOf)).toEqual([ofSweep, ofJob]);
});

test("a job's other files are compared only if they are asked for", () => {
  const leaves: simulated.Program["leaves"] = (events, { isRestart }) => {
    const file = { path: "/opt/ml/output/data/scores.txt", digest: String(isRestart), written: true, inState: false };
    return events.flatMap((event) =>
      event.type === "artifact" ? [event, { type: "artifact", attempt: event.attempt, ...file }] : event,
    );
  };
  const asking = (...artifacts: string[]) => simulated.verdictOf(besideSteady({ leaves, options: { artifacts } }));
  expect([asking(), asking("model.pt"), asking("*.txt"), asking("output"), asking("model.pt", "*.csv")]).toEqual([
    "pass",
    "pass",
    "diverged",
    "diverged",
    "inconclusive: that artifact",
  ]);
});
