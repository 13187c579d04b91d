import { expect, test } from "vitest";
import { besideSteady, type Program, sweep } from "../../fixtures/unit/simulated.ts";
import { type Baseline, baselineText } from "../model/baseline.ts";
import { decide } from "./decide.ts";

const ID = "diverged after any kill";
const NONE: Baseline = { version: 3, accepted: [] };
const RANDOM = { draws: 0 };

const losing = (lost: object, probed = true): Program => ({ probed, draws: true, loads: () => lost });
const under = (baseline: Baseline, program: Program) => sweep({ ...program, options: { baseline } });
const writtenFor = (program: Program): Baseline => ({
  version: 3,
  accepted: sweep(program).acceptances.map(({ entry }) => entry),
});

test.for([true, false])(
  "a baseline that accepts a lost random state accepts no lost weights (probed: %s)",
  (probed) => {
    const baseline = writtenFor(losing(RANDOM, probed));
    expect(baseline.accepted).toEqual([{ id: ID, parts: probed ? ["random"] : [], names: probed ? [] : ["loss"] }]);
    expect(under(baseline, losing(RANDOM, probed))).toMatchObject({ outcome: "pass", unused: [] });
    expect(under(baseline, losing({ ...RANDOM, weight: 5 }, probed)).outcome).toBe("fail");
    expect(under(baseline, losing({ critic: 2 }, probed)).outcome).toBe("fail");
  },
);

test("a job takes the same baseline, and its reason is kept", () => {
  const baseline: Baseline = { version: 3, accepted: [{ id: ID, parts: ["random"], names: [], reason: "by design" }] };
  const judged = (lost: object) => besideSteady({ ...losing(lost), options: { baseline } });
  expect(judged(RANDOM)).toMatchObject({ outcome: "pass", acceptances: [{ isAccepted: true, reason: "by design" }] });
  expect(judged({ ...RANDOM, momentum: 0 })).toMatchObject({ outcome: "fail", acceptances: [{ reason: undefined }] });
  const entries = [
    { id: ID, parts: ["random" as const], names: [] },
    { id: ID, parts: [], names: ["loss"] },
  ];
  expect(JSON.parse(baselineText(entries, baseline))).toEqual({
    version: 3,
    accepted: [
      { id: ID, parts: ["random"], reason: "by design" },
      { id: ID, parts: [], names: ["loss"] },
    ],
  });
});

test.for([1, 2] as const)("a baseline of version %d accepts no lost weights, optimizer or schedule", (version) => {
  const baseline: Baseline = { version, accepted: [{ id: ID }] };
  expect(under(baseline, losing(RANDOM))).toMatchObject({ outcome: "pass", acceptances: [{ isOutdated: false }] });
  for (const program of [
    losing({ weight: 5 }),
    losing({ momentum: 0 }),
    losing({ decays: 0 }),
    losing({ weight: 5 }, false),
  ])
    expect(under(baseline, program)).toMatchObject({ outcome: "fail", acceptances: [{ isOutdated: true }] });
});

test("an entry that no longer occurs is reported, and one of another kind accepts nothing", () => {
  const baseline = writtenFor(losing(RANDOM));
  expect(under(baseline, losing({}))).toMatchObject({ outcome: "pass", unused: baseline.accepted });
  expect(under(baseline, losing({ momentum: 0 }))).toMatchObject({ outcome: "fail", unused: baseline.accepted });
  expect(under({ version: 2, accepted: [{ id: "hang after any kill" }] }, losing(RANDOM))).toMatchObject({
    outcome: "fail",
    acceptances: [{ isOutdated: false }],
  });
});

test("accepting wrong steps does not accept the weights that such a restart lost too", () => {
  const baseline = writtenFor(losing({ step: 14 }));
  expect(under(baseline, losing({ step: 14 })).outcome).toBe("pass");
  expect(under(baseline, losing({ step: 14, weight: 1 })).outcome).toBe("fail");
});

test("accepting that every restart starts over leaves nothing to pass on", () => {
  const startsOver = losing({ step: 0, weight: 5, momentum: 0, decays: 0, critic: 3, average: 5, batch: 0, draws: 0 });
  expect(under(writtenFor(startsOver), startsOver)).toMatchObject({
    outcome: "inconclusive",
    doubt: { lacks: "a pick-up" },
  });
});

test("a finding outranks every doubt, and any doubt a pass", () => {
  const decided = (program: Program, doubts: { spoiled?: string; untried?: string }) => {
    const { findings, judgement } = sweep(program);
    const { outcome, doubt } = decide({
      findings: findings.map((each) => [each]),
      judgements: [judgement],
      baseline: NONE,
      ...doubts,
    });
    return [outcome, doubt];
  };
  expect(decided(losing(RANDOM), { spoiled: "network" })).toEqual(["fail", undefined]);
  expect(decided({}, { spoiled: "network", untried: "budget" })).toEqual(["inconclusive", "network"]);
  expect(decided({}, { untried: "budget" })).toEqual(["inconclusive", "budget"]);
  expect(decided({}, {})).toEqual(["pass", undefined]);
});
