import { existsSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import type { Habits } from "../../fixtures/unit/fake-program.ts";
import { fakeSweep } from "../../fixtures/unit/fake-sweep.ts";
import { readBaseline } from "../model/baseline.ts";
import type { VerifyOptions } from "../model/verify-options.ts";
import { conclude } from "./conclude.ts";
import { confirm } from "./confirm/confirm.ts";
import { diagnoser } from "./diagnose/diagnose.ts";
import { explore } from "./explore.ts";
import type { RunOrder } from "./run/order.ts";

interface Given extends Partial<VerifyOptions> {
  historyBytes?: number;
  jobsToConfirm?: number;
}

async function concluded(habitsOf: (order: RunOrder) => Habits, given: Given = {}, baseline = readBaseline()) {
  const { historyBytes = 1, jobsToConfirm = Infinity, ...options } = given;
  const evidence = mkdtempSync(join(tmpdir(), "conclude-"));
  onTestFinished(() => rmSync(evidence, { recursive: true }));
  const sweep = await fakeSweep(habitsOf, { faults: "kill-in-save", ...options });
  const explored = await explore(sweep);
  const restarter = { ...sweep.restarter, left: () => jobsToConfirm };
  const confirmation = await confirm({ ...sweep, restarter }, explored);
  for (const [index, run] of [...confirmation.trials.values()].flat().entries()) {
    Object.assign(run, { path: join(evidence, `${index}.jsonl`) });
    writeFileSync(run.path, Buffer.alloc(historyBytes));
  }
  const replays: string[] = [];
  const saveReplay = async (folder: string) => (replays.push(folder) ? ["SPOTCHECK_SECRET_1"] : []);
  const finished = {
    ...sweep,
    explored,
    confirmation,
    baseline,
    evidence,
    saveReplay,
    diagnose: diagnoser({ ...sweep, options: { ...sweep.options, probe: false } } as never, {
      ...explored,
      ...confirmation,
      ...confirmation.judgement,
    }),
  };
  return { ...(await conclude(finished)), replays, evidence };
}

const tears = (): Habits => ({ savesInPlace: true });

test("a sound program passes, with one outcome for each state, tried or inferred", async () => {
  const { verdict, faults, points, replays } = await concluded(() => ({}));
  expect([verdict, faults, replays]).toEqual(["pass", [], []]);
  expect(points.map(({ isJudged }) => isJudged)).toEqual(Array(13).fill(true));
  expect(points.map(({ inferredBy }) => inferredBy)).toContain("a like save");
});

test("a confirmed fault fails it, and has a cause and a replay", async () => {
  const { verdict, faults, replays, evidence } = await concluded(tears);
  const replayFolder = join(evidence, "finding-1");
  expect([verdict, replays]).toEqual(["fail", [replayFolder]]);
  expect(faults).toMatchObject([
    {
      kind: "restart-failed",
      diagnosis: { cause: { is: "unfinished file" } },
      replayFolder,
      replayNeeds: ["SPOTCHECK_SECRET_1"],
    },
  ]);
});

test("a fault that the baseline lists is still told of, and passes", async () => {
  const accepted = (await concluded(tears)).faults.map(({ entry }) => entry);
  const outcome = await concluded(tears, {}, { ...readBaseline(), accepted });
  expect(outcome).toMatchObject({ verdict: "pass", faults: [{ isAccepted: true }], unused: [] });
});

const wantsHost = ({ state }: RunOrder): Habits => ({
  loads: ([step = 0]) => [step],
  events: state.size > 0 ? [{ type: "unreached", attempt: 1, hosts: ["tracker.test"] }] : [],
});

test.for<[string, (order: RunOrder) => Habits, Given]>([
  ["confirmation", tears, { jobsToConfirm: 0 }],
  ["budget", () => ({}), { maxPoints: 2 }],
  ["the network", wantsHost, {}],
])("it neither passes nor fails for want of %s", async ([lacks, habitsOf, given]) => {
  expect(await concluded(habitsOf, given)).toMatchObject({ verdict: "inconclusive", doubt: { lacks }, faults: [] });
});

test.for([
  [1, true],
  [2 ** 20 + 1, false],
] as const)("a sound restart's history of %i bytes is kept: %s", async ([historyBytes, isKept]) => {
  const { inspections } = (await concluded(tears, { historyBytes })).judgement;
  const kept = inspections.flatMap((each) => (each ? `${Boolean(each.problem)} ${existsSync(each.run.path)}` : []));
  expect(new Set(kept)).toEqual(new Set(["true true", `false ${isKept}`]));
});
