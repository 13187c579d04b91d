import { expect, test } from "vitest";
import { EXACT } from "../../../fixtures/unit/updates.ts";
import type { Inside } from "../../history/inside.ts";
import type { Trace } from "../../history/trace.ts";
import { savedKey, stateExpectationOf } from "../state/noise.ts";
import { compareSaves } from "./saves.ts";

const PATH = "state.pt";

function saving(best: number): Inside {
  const values = [{ name: "best", kind: "float" as const, digest: String(best), size: best, sketch: [best] }];
  return { updates: new Map(), saves: new Map([[PATH, values]]), superseded: [], unreadable: [] };
}

test.for<[string, { wanted: number; got: number; gap: number; noisiest: number }, boolean]>([
  ["a steady score that is a little off", { wanted: 1, got: 1.001, gap: 0, noisiest: 0 }, true],
  ["a steady score that was rounded", { wanted: 1, got: 1.0000001, gap: 0, noisiest: 0 }, false],
  ["a number that varies while the weights do not", { wanted: 1, got: 2, gap: 1e-5, noisiest: 0 }, false],
  ["a jittery score that is far off", { wanted: 1, got: 2, gap: 1e-5, noisiest: 1e-6 }, true],
  ["a score that two jittery runs agreed on by chance", { wanted: 1, got: 1.001, gap: 0, noisiest: 1e-6 }, false],
  ["a duration beside jittery weights", { wanted: 1, got: 9, gap: 0.1, noisiest: 1e-6 }, false],
  ["a date beside jittery weights", { wanted: 1.7e9, got: 1.7e9 + 600, gap: 1, noisiest: 1e-9 }, false],
])("%s", ([, { wanted, got, gap, noisiest }, isFinding]) => {
  const scale = { ...EXACT, noisiest, noise: new Map([[savedKey(PATH, "best"), gap]]), read: new Set([PATH]) };
  expect(compareSaves(saving(got), saving(wanted), scale, false).problem?.keys).toEqual(
    isFinding ? ["best"] : undefined,
  );
});

test("a file that only a restart with no steps left reads is no checkpoint, unless no restart has steps", () => {
  const restart = (steps: number, ...read: string[]) => ({ read, curves: [{ points: Array(steps) }] }) as Trace;
  const atTheEnd = restart(0, "state.json", "results.json");
  expect([...stateExpectationOf([], [restart(3, "state.json"), atTheEnd]).read]).toEqual(["state.json"]);
  expect([...stateExpectationOf([], [atTheEnd]).read]).toEqual(["state.json", "results.json"]);
});
