import { expect, test } from "vitest";
import { judgeOutputs, printing, range } from "../../../fixtures/unit/outputs.ts";
import { fingerprint } from "../../../fixtures/unit/simulated.ts";
import type { EventBody } from "../../history/events.ts";
import { problemsOf } from "../inspect.ts";
import { isAboutKept } from "../problem.ts";

const read = (path: string, superseded = false): EventBody => {
  return { type: "save-read", attempt: 1, path, values: [fingerprint("model", 1)], superseded };
};

const keeping = (written: string[], deleted: string[] = [], restored: string[] = [], best?: string): EventBody[] => [
  ...deleted.map((path) => read(path, true)),
  ...written.map((path) => read(path)),
  {
    type: "files-kept",
    attempt: 1,
    paths: [...restored, ...written],
    links: best ? [{ path: "best", target: best }] : [],
  },
];

function compareKept(restart: EventBody[], reference: EventBody[], valuesAgree: boolean) {
  const output = printing(range(5, 8), valuesAgree ? undefined : () => "loss=9");
  const trial = { runs: [[output, ...restart] as [string, ...EventBody[]]], save: { files: [] } };
  return judgeOutputs([printing(range(1, 8)), ...reference], [trial])
    .inspections.flatMap((each) => (each ? problemsOf(each) : []))
    .find(isAboutKept);
}

const sharded = (version: number, ...steps: number[]) =>
  steps.flatMap((step) => [0, 1].map((rank) => `version_${version}/step-${step}/rank-${rank}.pt`));
const limited = keeping(sharded(0, 4, 5), sharded(0, 1, 2, 3));

test("a restart with other values may keep other checkpoints, and a best one besides", () => {
  expect(compareKept(keeping(sharded(0, 2, 3, 5)), limited, false)).toBeUndefined();
});

test("it may not keep more than that", () => {
  expect(compareKept(keeping(sharded(0, 1, 2, 4, 5)), limited, false)).toMatchObject({
    extra: ["version_0/step-1", "version_0/step-2"],
    counts: { got: 4, wanted: 2 },
  });
});

test("a run that deletes nothing sets no limit", () => {
  expect(compareKept(keeping(sharded(0, 1, 2, 3, 5)), keeping(sharded(0, 1, 5)), false)).toBeUndefined();
});

test("a restart that saves into a folder of its own leaves the old one alone", () => {
  expect(compareKept(keeping([...sharded(0, 1, 2), ...sharded(1, 4, 5)]), limited, true)).toBeUndefined();
});

test("a checkpoint whose files have random names is not missed, unless it is gone", () => {
  const reference = keeping(["8/data/4fa9c0", "8/index", "12/index"]);
  const restartWith = (...restored: string[]) => keeping(["12/index"], [], restored);
  expect(compareKept(restartWith("8/data/be12d7", "8/index"), reference, true)).toBeUndefined();
  expect(compareKept(restartWith(), reference, true)).toMatchObject({ missing: ["8/data/4fa9c0", "8/index"] });
});

test("with the same values it must keep the same ones, and a link must lead to the same", () => {
  const reference = keeping(["step-4", "step-8"], [], [], "step-4");
  const restartWith = (restored: string[], best: string) =>
    compareKept(keeping(["step-8"], [], restored, best), reference, true);
  expect(restartWith(["step-4"], "./step-4")).toBeUndefined();
  expect(restartWith(["step-2", "step-4"], "step-4")).toMatchObject({ extra: ["step-2"], missing: [] });
  expect(restartWith(["step-4"], "step-8")).toMatchObject({ extra: ["best -> step-8"], missing: ["best -> step-4"] });
});
