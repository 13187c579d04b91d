// On Node 20 the AWS SDK warns that it will drop it. No warning is silenced, and none is taken for the job's own words.
import { join } from "node:path";
import { execa } from "execa";
import { dataParallelTrainer } from "spotcheck/trainer";
import { describe, expect } from "spotcheck/vitest";
import { CHECKOUT, SPOTCHECK } from "../fixtures/checkout.ts";
import { programOf } from "../fixtures/misleading/program.ts";
import { failureOf } from "../fixtures/programs.ts";
import { failedFit, PLACES, test } from "../fixtures/trainer/test.ts";

const SDK_WARNING = "NodeVersionSupportWarning";
const TIMES_WARNED = Number.parseInt(process.versions.node, 10) < 22 ? 1 : 0;

test.for([
  { words: ["--help"], times: 0 },
  { words: ["init"], times: 0 },
  { words: ["timeline", join(CHECKOUT, "fixtures/formats/history-v1.jsonl")], times: 0 },
  { words: ["run"], times: 0 },
  { words: ["verify", "--", "python3", "train.py", "{checkpoint_dir}", "sound"], times: 0 },
  { words: ["up", "true"], times: TIMES_WARNED },
])(
  "spotcheck $words.0 prints the SDK's warning only if it needs the SDK, and then once",
  async ({ words, times }, { folder, machine }) => {
    const cwd = await folder({ "train.py": programOf({}), "spotcheck.yml": "jobs: { a: { command: 'true' } }" });
    const env = { SPOTCHECK_PYTHON: machine.python };
    const { stdout, stderr } = await execa(process.execPath, [SPOTCHECK, ...words], { cwd, env });
    expect(stderr.split(SDK_WARNING), stderr).toHaveLength(times + 1);
    expect(stdout).not.toContain(SDK_WARNING);
  },
);

test("a job's log has the warning as a line of the toolkit's, and its failure reason has none", async ({ program }) => {
  const run = await failureOf((await program("raise SystemExit(3)")).fit());
  const warnings = run.logs.filter((line) => /NodeVersionSupport|January 2027/.test(line));
  expect(warnings).toEqual(Array(TIMES_WARNED).fill(expect.stringMatching(/toolkit WARNING .*January 2027/)));
  expect(run.description.FailureReason).toMatch(/ExitCode 3\nErrorMessage ""/);
});

describe.for([PLACES[1], PLACES[2]])("on $backend", (place) => {
  test.override({ place });

  test("a Node worker's warning is kept, and is not why it failed", async ({ on, storagePath, folder }) => {
    const source = `
      export default async function () {
        process.emitWarning("Old,\\nat step=7 loss=0.5");
        await new Promise((printed) => setImmediate(printed));
        process.exit(3);
      }`;
    const loop = join(await folder({ "loop.mjs": source }), "loop.mjs");
    const { message, result } = await failedFit(dataParallelTrainer({ ...on, storagePath, loop }).fit());
    expect(message).toMatch(/code 3|ExitCode 3/);
    expect(message).not.toMatch(/Warning|step=7/);
    expect(result.history.events).toContainEqual(
      expect.objectContaining({ line: expect.stringMatching(/Warning: Old, at step=7 loss=0\.5$/) }),
    );
  });
});
