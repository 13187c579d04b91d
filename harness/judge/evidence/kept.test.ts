import { expect, test } from "vitest";
import { EXACT } from "../../../fixtures/unit/updates.ts";
import type { Fingerprint, Inside } from "../../history/inside.ts";
import { compareKept } from "./kept.ts";

const values: Fingerprint[] = [{ name: "model", kind: "tensor", digest: "0", size: 1, sketch: [1] }];

function keeping(paths: string[], deleted: string[] = []): Inside {
  const superseded = deleted.map((path) => ({ path, values }));
  const saves = new Map(paths.map((path) => [path, values]));
  return { updates: new Map(), saves, superseded, kept: { paths }, unreadable: [] };
}

const sharded = (version: number, ...steps: number[]) =>
  steps.flatMap((step) => [0, 1].map((rank) => `version_${version}/step-${step}/rank-${rank}.pt`));
const limited = keeping(sharded(0, 4, 5), sharded(0, 1, 2, 3));

test("a restart with other values may keep other checkpoints, and a best one besides", () => {
  expect(compareKept(keeping(sharded(0, 2, 3, 5)), limited, EXACT, false)).toBeUndefined();
});

test("it may not keep more than that", () => {
  expect(compareKept(keeping(sharded(0, 1, 2, 4, 5)), limited, EXACT, false)).toMatchObject({
    extra: ["version_0/step-1", "version_0/step-2"],
    counts: { got: 4, wanted: 2 },
  });
});

test("a run that deletes nothing sets no limit", () => {
  expect(compareKept(keeping(sharded(0, 1, 2, 3, 5)), keeping(sharded(0, 1, 5)), EXACT, false)).toBeUndefined();
});

test("a restart that saves into a folder of its own leaves the old one alone", () => {
  expect(compareKept(keeping([...sharded(0, 1, 2), ...sharded(1, 4, 5)]), limited, EXACT, true)).toBeUndefined();
});

test("a checkpoint whose files have random names is not missed, unless it is gone", () => {
  const reference = keeping(["8/data/4fa9c0", "8/index", "12/index"]);
  const restartWith = (...restored: string[]) => ({
    ...keeping(["12/index"]),
    kept: { paths: [...restored, "12/index"] },
  });
  expect(compareKept(restartWith("8/data/be12d7", "8/index"), reference, EXACT, true)).toBeUndefined();
  expect(compareKept(restartWith(), reference, EXACT, true)).toMatchObject({ missing: ["8/data/4fa9c0", "8/index"] });
});
