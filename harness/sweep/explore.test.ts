import { describe, expect, test } from "vitest";
import type { Habits } from "../../fixtures/unit/fake-program.ts";
import { fakeSweep } from "../../fixtures/unit/fake-sweep.ts";
import type { VerifyOptions } from "../model/verify-options.ts";
import { explore } from "./explore.ts";
import type { Fault } from "./faults/fault.ts";
import { faultsOf } from "./faults/faults.ts";
import { EMPTY_STATE } from "./media/state.ts";
import { readOptions } from "./options.ts";
import { type CrashPoint, identified } from "./plan/crash-point.ts";

async function explored(habits: Habits, given: Partial<VerifyOptions> = {}, ...more: Fault[]) {
  const sweep = await fakeSweep(() => habits, given);
  const result = await explore({ ...sweep, faults: [...sweep.faults, ...more] });
  const runsFor = (wanted: string) => sweep.orders.filter(({ purpose }) => purpose === wanted).length;
  return { ...result, runsFor, told: sweep.told, sorts: [...new Set(result.points.map(({ sort }) => sort))] };
}

describe("faults", () => {
  test("kill alone gives the finished saves, each after the one before, and records nothing more", async () => {
    const { points, runsFor } = await explored({ savesOnSignal: true }, { faults: "kill" });
    expect(points.map(({ kill }) => [kill.reached, kill.previous])).toEqual([
      [-1, undefined],
      [2, 0],
      [5, 1],
      [8, 2],
      [11, 3],
    ]);
    expect(["restart", "second-life", "signalled"].map(runsFor)).toEqual([5, 0, 0]);
  });

  test("kill-in-save reaches the empty file of a program that saves in place", async () => {
    const { points, trials } = await explored({ savesInPlace: true }, { faults: "kill-in-save" });
    const crashes = points.filter(({ stateId }) => trials.get(stateId)?.[0]?.code === 1);
    expect(crashes.map(({ between }) => between)).toEqual([
      [0, 2],
      [2, 4],
      [4, 6],
      [6, 8],
    ]);
  });

  test("second-kill records one run that resumes", async () => {
    const { runsFor } = await explored({}, { faults: "second-kill" });
    expect(["second-life", "signalled"].map(runsFor)).toEqual([1, 0]);
  });

  test("signal restarts from the handler's saves, and then records a run that resumed from one", async () => {
    const { sorts, runsFor, points, trials } = await explored({ savesOnSignal: true }, { faults: "signal" });
    expect(sorts).toEqual(["start", "settled", "signal", "in the signal's save"]);
    expect(points.filter(({ stateId }) => !trials.has(stateId))).toEqual([]);
    expect(runsFor("signalled")).toBeGreaterThan(1);
    expect(runsFor("second-life")).toBe(1);
  });

  test("no signal is sent to a program with no handler, or under a scheduler that withholds it", async () => {
    expect((await explored({})).runsFor("signalled")).toBe(0);
    const { runsFor, points } = await explored({ savesOnSignal: true }, { sagemaker: true, faults: "signal" });
    expect(runsFor("signalled")).toBe(0);
    expect(points.map(({ circumstance }) => circumstance)).toContain("a lagging sync");
  });

  test("a new one needs nothing of the sweep but its place in the list", async () => {
    const state = new Map(EMPTY_STATE).set("stray", { type: "folder", mtime: 0 });
    const stray = (like: CrashPoint) => identified({ ...like, state, sort: "stray" });
    const fault: Fault = { record: async () => ({ plan: ({ known }) => [...known, ...known.slice(0, 1).map(stray)] }) };
    const { points, trials } = await explored({}, { faults: "kill" }, fault);
    expect(points.at(-1)?.sort).toBe("stray");
    expect(trials.has(points.at(-1)?.stateId ?? "")).toBe(true);
  });
});

describe("restarts", () => {
  test("moments of like saves are inferred, unless the sweep is exhaustive", async () => {
    const [usual, exhaustive] = [await explored({}), await explored({}, { exhaustive: true })];
    expect(new Set([...usual.inferences.values()].map(({ by }) => by))).toEqual(new Set(["a like save"]));
    expect([exhaustive.inferences.size, exhaustive.trials.size]).toEqual([
      0,
      usual.trials.size + usual.inferences.size,
    ]);
    expect([usual.untried, exhaustive.untried]).toEqual([0, 0]);
  });

  test.for([{}, { exhaustive: true }])("progress counts the restarts that run, and only goes up: %j", async (given) => {
    const { told, runsFor } = await explored({ savesOnSignal: true, savesInPlace: true }, given);
    const counts = told.flatMap((event) => (event.is === "progress" ? event.done : []));
    expect(counts).toEqual(counts.toSorted((a, b) => a - b));
    const restarts = counts.at(-1) ?? 0;
    // The early confirmation and the runs that measure noise have other names.
    expect(restarts).toBe(runsFor("restart"));
    const [planned = 0] = told.flatMap((event) => (event.is === "planned" ? event.restarts : []));
    expect(Math.max(planned / restarts, restarts / planned)).toBeLessThanOrEqual(2);
  });

  test("a budget counts as untried only what the chosen faults owe", async () => {
    const untriedOf = async (faults: string) => (await explored({}, { faults, maxPoints: 2 })).untried;
    expect(await Promise.all(["kill", "kill,signal", "kill-in-save", "", "all"].map(untriedOf))).toEqual([
      0, 1, 2, 4, 6,
    ]);
  });
});

describe("--faults", () => {
  const leftOutBy = (given: Partial<VerifyOptions>) => faultsOf(readOptions({ command: ["train"], ...given })).leftOut;

  const ON_REQUEST = ["disk-full", "damaged-save", "rank-dies"];

  test.for<[VerifyOptions["faults"], string[]]>([
    [undefined, ON_REQUEST],
    [[], ON_REQUEST],
    ["ALL", []],
    ["kill", ["kill-in-save", "second-kill", "signal", ...ON_REQUEST]],
    ["signal, kill-in-save", ["second-kill", ...ON_REQUEST]],
    [
      ["signal kill", "second-kill"],
      ["kill-in-save", ...ON_REQUEST],
    ],
  ])("%j leaves out %j", ([faults, expected]) => {
    expect(leftOutBy({ faults })).toEqual(expected);
  });

  test("an unknown name gets the good ones, and a required last save needs the signal", () => {
    expect(() => leftOutBy({ faults: "kill,flood" })).toThrow(
      '--faults has no fault called "flood". It takes kill, kill-in-save, second-kill, signal, disk-full, damaged-save, rank-dies or all.',
    );
    expect(() => leftOutBy({ faults: "kill", requireLastSave: true })).toThrow(/Add signal to that list/);
  });
});
