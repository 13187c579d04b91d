import { expect, test } from "vitest";
import { lifeOf, stepsAt } from "../../../fixtures/unit/lives.ts";
import { range } from "../../../fixtures/unit/outputs.ts";
import { describeKilled } from "../../report/words/places.ts";
import { faultsOf } from "../faults/faults.ts";
import { secondKillsOf } from "../faults/second-kill.ts";
import { signalPointsOf } from "../faults/signal.ts";
import type { CrashPoint } from "./crash-point.ts";
import { placed } from "./life.ts";
import { distinct, inOrderOfWorth, shareOf, untriedSorts } from "./order.ts";
import { type PlanInput, type Planner, planOf } from "./plan.ts";

const plan = (script: string, more: Partial<PlanInput> & { s3Lag?: boolean; add?: Planner } = {}) => {
  const { faults } = faultsOf({ faults: ["all"], s3Lag: more.s3Lag ?? false, requireLastSave: false });
  return planOf({ steps: stepsAt(range(1, 9)), first: lifeOf(script), read: new Set(), ...more }, [
    ...faults,
    { plan: more.add },
  ]);
};

/** A star marks a point between saves. */
const shown = (points: CrashPoint[]) =>
  points.map(({ moment, circumstance }) => describeKilled({ moment }) + (circumstance === "any kill" ? " *" : ""));
const saves = (script: string, more?: Partial<PlanInput>) => plan(script, more).filter(({ kill }) => kill.save);
const atomic = (reached: number, text = `s${reached + 1}`) =>
  `${reached} write tmp; ${reached} write tmp ${text}; ${reached} rename tmp state`;

test("each change is a point, with a half-written one for a large write", () => {
  const points = plan("2 mkdir a; 2 write a/w; 2 write a/w x*8192; 2 rename a b; 5 delete b/w");
  expect(shown(points)).toEqual([
    "before the first save *",
    "after creating a",
    "while writing a/w, 0 bytes of 8 KiB",
    "while writing a/w, 4 KiB of 8 KiB",
    "after writing a/w",
    "after renaming a to b *",
    "after deleting b/w *",
  ]);
  expect(points[3]?.state.get("a/w")).toMatchObject({ size: 4096 });
  expect(points[3]).toMatchObject({
    between: [0, 5],
    save: 0,
    kill: { reached: 2, previous: 2, furthest: 4, save: undefined, isCleanUp: false },
  });
  expect(points[5]).toMatchObject({ kill: { save: { files: ["b/w"] }, mayBeOver: undefined } });
  expect(points[5]?.between).toBeUndefined();
  expect(plan("2 write w; 2 write w x*4095")).toHaveLength(3);
});

test.for([
  ["a shard comes before the step's line", "1@1 write b x; 2@0 write a x", [[1, 2]]],
  ["a shard is written on both sides of it", "1@1 write b; 2@0 write a x; 2@1 append b x", [[1, 2]]],
  ["a shard comes after the next line", "2@0 write a x; 3@1 write b x", [[2, 3]]],
  [
    "that happens at every other step",
    "1@1 write b x; 2@0 write a x; 3@1 write b y; 4@0 write a y",
    [
      [1, 2],
      [3, 4],
    ],
  ],
  [
    "all save at every step",
    "1@0 write a x; 1@1 write b x; 2@1 write b y; 2@0 write a y",
    [
      [1, 1],
      [2, 2],
    ],
  ],
  [
    "they save two steps apart",
    "1@1 write b x; 3@0 write a x",
    [
      [1, 1],
      [3, 3],
    ],
  ],
] as const)("the saves of two ranks are told apart where %s", ([, script, spans]) => {
  expect(saves(script).map(({ kill }) => [kill.save?.begun, kill.reached])).toEqual(spans);
});

test("adding to a log is no change, unless restarts read it", () => {
  const script = `0 write log; 0 append log a; 1 append log b; ${atomic(2)}; 3 append log c`;
  expect(saves(script).map(({ kill }) => [kill.reached, kill.save?.files])).toEqual([
    [0, []],
    [2, ["state"]],
  ]);
  for (const read of [new Set(["log"]), "all"] as const) expect(saves(script, { read })).toHaveLength(4);
  expect(saves("0 write note a; 1 write note b; 2 write note c")).toHaveLength(3);
  expect(
    saves("0 write m.csv a", { first: { ...lifeOf("0 write m.csv a"), metricFiles: new Set(["m.csv"]) } })[0]?.kill
      .save,
  ).toMatchObject({ files: [] });
});

test("a background save is finished when its last write is", () => {
  const reached = (script: string) => saves(script).map(({ kill }) => kill.reached);
  expect(reached("1 mkdir a.tmp; 2& write a.tmp/w x; 3& rename a.tmp a; 4 mkdir b.tmp; 5& write b.tmp/w x")).toEqual([
    3, 5,
  ]);
  expect(reached("1& write a x; 2& append a y; 3& append a z; 4& write b x; 5& append b y")).toEqual([3, 5]);
  expect(reached("1& write a; 1& write a x; 4& write a; 4& write a y")).toEqual([1, 4]);
  expect(reached("1& write tmp x; 1& rename tmp a; 4& write tmp y; 4& rename tmp a")).toEqual([1, 4]);
  expect(reached("1 mkdir a; 3& write a/w x; 3 mkdir b; 5& write b/w x; 5 mkdir c; 6& write c/w x")).toEqual([3, 5, 6]);
  expect(reached("1 mkdir a; 2 write a/w x")).toEqual([1, 2]);
});

test("where lines are few, a save that begins as the last did is another save", () => {
  const count = (script: string, positions = [10, 20]) => saves(script, { steps: stepsAt(positions) }).length;
  expect(count(`${atomic(0)}; ${atomic(0, "next")}`)).toBe(2);
  expect(count(`${atomic(0)}; ${atomic(0, "next")}`, [1, 2])).toBe(1);
  expect(count("0 write settings x; 0 mkdir step_3; 0 write step_3/w x; 0 mkdir step_6; 0 write step_6/w x")).toBe(3);
  expect(count("0 write w; 0 write w a; 0 write w; 0 write w b")).toBe(2);
  expect(count("0 write 3-0 x; 0 write 3-1 x")).toBe(1);
});

test.for<[string, Parameters<typeof stepsAt>, (boolean | undefined)[]]>([
  [`${atomic(0, "3")}; ${atomic(1, "4")}`, [[2, 4, 6]], [true, false]],
  [`${atomic(0, "4")}; ${atomic(1, "6")}`, [[2, 4, 6]], [false, false]],
  [`${atomic(0, "2")}; ${atomic(1, "x")}`, [[2, 4, 6]], [undefined, undefined]],
  [`${atomic(0)}; ${atomic(1)}`, [[1, 2], { axis: "epoch" }], [false, false]],
  [`${atomic(0)}; ${atomic(2)}`, [[1, 2, 3], { axis: "epoch" }], [undefined, undefined]],
  [`${atomic(0)}; ${atomic(1)}`, [[0.5, 1], { axis: "epoch" }], [undefined, undefined]],
  [`${atomic(-1)}; ${atomic(0)}; ${atomic(1)}`, [[1, 2], { axis: "epoch" }], [undefined, undefined, undefined]],
  [`${atomic(0)}; ${atomic(1)}`, [[1, 2], { axis: "epoch", arePrinted: false }], [undefined, undefined]],
])("whether the saves of %s fell between lines", ([script, steps, expected]) => {
  expect(saves(script, { steps: stepsAt(...steps) }).map(({ kill }) => kill.betweenLines)).toEqual(expected);
});

test("a program that tells of its steps late may be over at its last checkpoint, and cannot be seen to skip", () => {
  const kills = saves(`${atomic(-1)}; ${atomic(3)}; 4 write model x`).map(({ kill }) => [
    kill.mayBeOver,
    kill.furthest,
  ]);
  expect(kills).toEqual([
    [undefined, undefined],
    [true, undefined],
    [true, undefined],
  ]);
  expect(saves(`-1 write settings x; ${atomic(3)}`)[1]?.kill.furthest).toBe(5);
});

test("only deletions after the last step and the last write are clean-up", () => {
  const cleanUps = (script: string) => plan(script).map(({ kill }) => Boolean(kill.isCleanUp));
  expect(cleanUps("2 write a x; 8 delete a; 8 write b x; 8 delete b")).toEqual([false, false, false, false, true]);
  expect(cleanUps("2 write a x; 7 delete a")).toEqual([false, false, false]);
});

test("a lagging sync leaves one file ahead, one behind, or only the deletions", () => {
  const points = plan("2 write old x; 5 mkdir d; 5 write d/a x; 5 write d/b x; 5 delete old", {
    s3Lag: true,
  });
  const lagging = points.filter(({ circumstance, save }) => circumstance === "a lagging sync" && save === 1);
  expect(lagging.map((point) => `${shown([point])}: ${[...point.state.keys()]}`)).toEqual([
    "with only d/a synced: old,d/a",
    "with only d/b synced: old,d/b",
    "with all but d/a synced: d/b",
    "with all but d/b synced: d/a",
    "with only the deletion of old synced: ",
  ]);
  expect(lagging[0]).toMatchObject({ between: [1, 5], kill: { previous: 1, reached: 5, save: undefined } });
});

test("a second life adds its finished saves that the first did not leave", () => {
  const first = lifeOf(`${atomic(1)}; ${atomic(3)}`);
  const start = first.changes[2]?.state;
  const second = lifeOf([atomic(1, "again"), atomic(3), ...[4, 5, 6, 7].map((step) => atomic(step))].join(";"), start);
  const later = plan("0 mkdir unused", {
    first,
    add: (planned) => secondKillsOf(second, planned.known[3] as CrashPoint, planned),
  });
  expect(later.map(({ kill }) => kill.reached)).toEqual([4, 5, 6]);
  expect(later[0]).toMatchObject({ resumedAfter: 1, kill: { previous: 3, at: 500 } });
});

test("SIGTERM adds a point if it leaves a new state, or must cause a save", () => {
  const after = (script: string, text: string, more: object = {}) => {
    const state = lifeOf(`0 write state ${text}`).changes[0]?.state ?? new Map();
    const delivery = { signal: "SIGTERM", isWithheld: false } as const;
    const life = { start: state, changes: [], metricFiles: new Set<string>() };
    const signalled = [{ delivery, life, signalledAt: 4, reached: 5, mustSave: false, isOtherRun: false, ...more }];
    return plan(script, { add: (planned) => signalPointsOf(signalled, planned) }).find(
      ({ circumstance }) => circumstance === "SIGTERM",
    )?.kill;
  };
  expect(after(atomic(2), "s3")).toBeUndefined();
  expect(after(atomic(2), "new")).toMatchObject({
    reached: 5,
    previous: 3,
    floor: undefined,
    mayBeOver: false,
    isCleanUp: false,
  });
  expect(after(atomic(2), "s3", { mustSave: true })?.floor).toEqual({ step: 4, by: "signal" });
  expect(after(atomic(2), "new", { reached: 8 })).toMatchObject({ mayBeOver: true, isCleanUp: true });
  expect(after("2& write state x", "new")?.previous).toBeUndefined();
});

test("changes are set among the steps by their times", () => {
  const changes = lifeOf("0 mkdir a; 0 mkdir b; 0 mkdir c").changes;
  const steps = [2, 2.5].map((at, turn): [number, never] => [5 + turn, { at } as never]);
  expect(placed(changes, steps, 3).map(({ reached }) => reached)).toEqual([3, 5, 6]);
});

const many = (count: number) =>
  distinct(
    plan(
      range(0, count - 1)
        .map((step) => atomic(step))
        .join(";"),
      { steps: stepsAt(range(1, 30)) },
    ),
  );

test("finished saves go first, spread over the run, and then one moment of each sort from a later save", () => {
  const order = inOrderOfWorth(many(15)).map(({ sort, save }) => `${sort} ${save}`);
  expect(order.slice(0, 13)).toEqual([
    ...[0, 2, 4, 6, 8, 10, 12, 14].map((save) => `settled ${save}`),
    "opened tmp 1",
    "writing tmp 1",
    "start undefined",
    "settled 7",
    "settled 11",
  ]);
  expect(order.at(-1)).toBe("writing tmp 0");
});

test("temporary files are of one sort whatever their names", () => {
  const sorts = plan("1 write qx x; 1 rename qx state; 2 write zy y; 2 rename zy state").map(({ sort }) => sort);
  expect(sorts).toEqual(["start", "creating temporary", "settled", "creating temporary", "settled"]);
});

test("one point stands for a state, shards share the finished saves, and a sort is tried if any of it is", () => {
  expect(shown(distinct(plan("1 write a x; 1 delete a; 1 write b x; 2 write c x; 2 delete c")))).toEqual([
    "before the first save *",
    "after creating a",
    "after creating b *",
    "after creating c",
  ]);
  const points = many(3);
  const [first = [], second = []] = [1, 2].map((index) => shareOf(points, { index, count: 2 }));
  expect([first.length, second.length, new Set([...first, ...second]).size]).toEqual([7, 7, 10]);
  const tried =
    (...indexes: number[]) =>
    (stateId: string) =>
      indexes.some((index) => points[index]?.stateId === stateId);
  expect(untriedSorts(points, points, tried(3, 4))).toEqual(["writing tmp"]);
  expect(untriedSorts(first, points, tried(3, 4))).toEqual([]);
});
