import { expect, test } from "vitest";
import type { Habits } from "../../../fixtures/unit/fake-program.ts";
import { fakeSweep } from "../../../fixtures/unit/fake-sweep.ts";
import type { Trace } from "../../history/trace.ts";
import { planOf } from "../plan/plan.ts";
import type { RunOrder } from "../run/order.ts";
import { measureNoise } from "./noise.ts";
import type { Restarter } from "./restarter.ts";

/** The further runs that it makes, once each finished save has had one restart. */
async function furtherRuns(habitsOf: (order: RunOrder, turn: number) => Habits, limits: Partial<Restarter> = {}) {
  const { recording, references, restarter, faults, orders } = await fakeSweep(habitsOf, { faults: "kill" });
  const points = planOf({ steps: recording.steps, first: recording.life, read: new Set() }, faults);
  const trials = new Map<string, Trace[]>();
  for (const point of points) trials.set(point.stateId, [await restarter.restart(point, "usual")]);
  const before = orders.length;
  await measureNoise({ references, restarter: { ...restarter, ...limits } }, points, trials);
  const savedStepOf = ({ state }: RunOrder) => (points.find((each) => each.state === state)?.kill.reached ?? 0) + 1;
  return orders.slice(before).map((order) => `${order.purpose} from ${savedStepOf(order)}`);
}

const forgetsWeight = (): Habits => ({ loads: ([step = 0]) => [step] });

test("restarts that match need none", async () => {
  expect(await furtherRuns(() => ({}))).toEqual([]);
});

test("a value that differs gets one slowed run, from the save with the most steps left", async () => {
  expect(await furtherRuns(forgetsWeight)).toEqual(["slowed from 3"]);
});

test("if slowing changes a value, a third run tells a clock from noise", async () => {
  const timed = ({ slowed }: RunOrder) => ({ ...forgetsWeight(), prints: ` lap=${slowed ? 0.9 : 0.2}` });
  expect(await furtherRuns(timed)).toEqual(["slowed from 3", "restart from 3"]);
});

test("for an unseeded program the third is cold, since forks differ too little", async () => {
  expect(await furtherRuns((_, turn) => ({ seed: 2 + turn, ...forgetsWeight() }))).toEqual([
    "slowed from 3",
    "confirm from 3",
  ]);
});

test("the last job is kept for confirming", async () => {
  expect(await furtherRuns(forgetsWeight, { left: () => 1 })).toEqual([]);
});
