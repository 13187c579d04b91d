import { describe, expect, test } from "vitest";
import type { Habits } from "../../../fixtures/unit/fake-program.ts";
import { fakeSweep } from "../../../fixtures/unit/fake-sweep.ts";
import { causeOf } from "../diagnose/cause-of.ts";
import { explore } from "../explore.ts";
import type { RunOrder } from "../run/order.ts";
import { confirm } from "./confirm.ts";

const forgetsWeight: Habits = { loads: ([step = 0]) => [step] };

async function confirmed(habitsOf: (order: RunOrder) => Habits, jobsLeft = Infinity) {
  const sweep = await fakeSweep(habitsOf, { faults: "kill-in-save" });
  const explored = await explore(sweep);
  const confirmation = await confirm({ ...sweep, restarter: { ...sweep.restarter, left: () => jobsLeft } }, explored);
  const { groups, judgement, trials } = confirmation;
  const { options } = sweep;
  const results = {
    ...explored,
    ...judgement,
    options,
    trials,
    outside: {},
    workingFolder: "/project",
    steps: 12,
  };
  return {
    groups,
    told: sweep.told,
    names: groups.map(({ kind, circumstance }) => `${kind} after ${circumstance}`),
    causes: groups.map(({ witness }) => witness && causeOf(witness, results)),
    coldRuns: sweep.orders.filter(({ purpose }) => purpose === "confirm"),
  };
}

describe("groups", () => {
  test("a sound program has none, and needs no cold run", async () => {
    expect(await confirmed(() => ({}))).toMatchObject({ groups: [], coldRuns: [] });
  });

  test("what any kill brings about is one fault, though it shows inside saves too", async () => {
    const { names, groups } = await confirmed(() => forgetsWeight);
    expect(names).toEqual(["diverged after any kill"]);
    const circumstances = new Set(groups[0]?.members.map(({ circumstance }) => circumstance));
    expect([...circumstances]).toEqual(["any kill", "a kill during a save"]);
  });

  test("a torn save is a fault apart from that", async () => {
    const { names } = await confirmed(() => ({ ...forgetsWeight, savesInPlace: true }));
    expect(names).toEqual(["diverged after any kill", "restart-failed after a kill during a save"]);
  });
});

describe("confirming", () => {
  test("one cold run serves a group, and is its witness", async () => {
    const { coldRuns, groups, told } = await confirmed(() => forgetsWeight);
    expect(coldRuns.map(({ launch }) => [launch.warm, launch.unprobed])).toEqual([[false, undefined]]);
    expect(groups[0]?.witness?.point.state).toBe(coldRuns[0]?.state);
    expect(told.at(-1)).toEqual({ is: "confirming", kind: "diverged", circumstance: "any kill" });
  });

  test("a crash is tried again with neither tracer nor probe", async () => {
    const { coldRuns } = await confirmed(() => ({ savesInPlace: true }));
    expect(coldRuns.map(({ launch }) => launch)).toMatchObject([{ warm: false, untraced: true, unprobed: true }]);
  });

  test("a crash that no cold run repeats is no fault", async () => {
    const { groups, coldRuns } = await confirmed(({ purpose, state }) =>
      purpose === "restart" && state.size > 0 ? { end: { code: 1 } } : {},
    );
    expect(coldRuns.length).toBeGreaterThan(0);
    expect(groups).toEqual([]);
  });

  test("with no job left, a group has no witness", async () => {
    const { groups, coldRuns } = await confirmed(() => ({ savesInPlace: true }), 0);
    expect([groups.map(({ witness }) => witness), coldRuns]).toEqual([[undefined], []]);
  });
});

test.for<[string, Habits, object]>([
  ["a torn file is named", { savesInPlace: true }, { is: "unfinished file", path: "state" }],
  ["a save is read in vain", { loads: () => [] }, { is: "position not restored", path: "state" }],
  ["a loss begins again", forgetsWeight, { is: "begins again", series: { name: "loss" } }],
])("causes: %s", async ([, habits, cause]) => {
  expect((await confirmed(() => habits)).causes).toMatchObject([cause]);
});

test("no cause is given where the evidence shows none", async () => {
  const { groups, causes } = await confirmed(() => ({ loads: ([step = 0, weight = 0]) => [step, 1.01 * weight] }));
  expect([groups[0]?.witness?.problem.kind, causes]).toEqual(["diverged", [undefined]]);
});
