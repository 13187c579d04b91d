import { describe, expect, test } from "vitest";
import { fakeProgram, type Habits } from "../../../fixtures/unit/fake-program.ts";
import type { EventBody } from "../../history/events.ts";
import type { RunOrder } from "../run/order.ts";
import { record } from "./record.ts";

async function recorded(habitsOf: (order: RunOrder, turn: number) => Habits) {
  const program = fakeProgram(habitsOf);
  const recording = await record(program);
  const runs = program.orders.map(({ purpose, launch }) =>
    [purpose, launch.warm && "warm", launch.unprobed && "unprobed"].filter(Boolean).join(" "),
  );
  return { ...recording, runs };
}

describe("warm starts", () => {
  test("the one cold run is the recorded one, and a fork that agrees with it is the second", async () => {
    const { runs, launch, life, steps } = await recorded(() => ({}));
    expect(runs).toEqual(["recorded", "undisturbed warm"]);
    expect(launch.warm).toBe(true);
    expect(steps.positions).toHaveLength(12);
    expect(life.changes.slice(0, 4).map(({ reached, paths }) => `${reached} ${paths}`)).toEqual([
      "2 partial",
      "2 partial",
      "2 state,partial",
      "5 partial",
    ]);
  });

  test("an unseeded program keeps them, at no further cold run", async () => {
    const { runs, launch } = await recorded((_, turn) => ({ seed: 2 + turn }));
    expect(runs).toEqual(["recorded", "undisturbed warm", "undisturbed warm"]);
    expect(launch.warm).toBe(true);
  });

  test.for<[string, (order: RunOrder, turn: number) => Habits]>([
    ["changes the numbers", ({ launch }) => ({ seed: launch.warm ? 3 : 2 })],
    ["hides what each process draws anew", ({ launch }, turn) => ({ seed: launch.warm ? 1 : 2 + turn })],
    ["fails", ({ launch }) => (launch.warm ? { end: { code: 1 } } : {})],
  ])("they are given up if a fork %s", async ([, habitsOf]) => {
    const { runs, launch, mustStartCold } = await recorded(habitsOf);
    expect(runs.at(-1)).toBe("undisturbed");
    expect([Boolean(launch.warm), mustStartCold]).toEqual([false, true]);
  });
});

describe("the probe", () => {
  const probe = (failure?: string): EventBody[] => [{ type: "probe", attempt: 1, host: "local", rank: 0, failure }];
  const RETRIED = ["recorded", "undisturbed unprobed", "recorded"];

  test("is kept after one chance failure", async () => {
    const { runs } = await recorded((_, turn) => ({ events: probe(), end: turn === 0 ? { code: 1 } : undefined }));
    expect(runs).toEqual([...RETRIED, "undisturbed warm"]);
  });

  test.for<[string, Habits, string | undefined]>([
    ["the program fails under it again", { events: probe(), end: { code: 1 } }, undefined],
    ["it fails and takes the program along", { events: probe("capturing"), end: { code: 1 } }, "capturing"],
    ["it fails and the program goes on", { events: probe("capturing") }, "capturing"],
  ])("is dropped if %s", async ([, underProbe, failure]) => {
    const { runs, probeFailure } = await recorded(({ launch }) => (launch.unprobed ? {} : underProbe));
    expect(runs).toEqual([...RETRIED, "recorded unprobed", "undisturbed warm unprobed"]);
    expect(probeFailure).toBe(failure);
  });

  test("is not blamed for a program that fails without it", async () => {
    await expect(recorded(() => ({ events: probe(), end: { code: 7 } }))).rejects.toThrow(
      /nothing disturbs it \(exit code 7/,
    );
  });
});

test("upload markers are blamed only if the program succeeds without them", async () => {
  const amongMarkers = { end: { code: 1, markers: ["state.sagemaker-uploaded"] } };
  await expect(recorded(({ isUndisturbed }) => (isUndisturbed ? {} : amongMarkers))).rejects.toThrow(
    /fails once its checkpoint folder holds/,
  );
  await expect(recorded(({ isUndisturbed }) => (isUndisturbed ? { end: { code: 1 } } : amongMarkers))).rejects.toThrow(
    /nothing disturbs it/,
  );
});
