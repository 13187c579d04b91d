import { readdirSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { execa } from "execa";
import { verify as exportedVerify, readHistory, type SweepReport, type VerifyOptions } from "spotcheck";
import { describe, expect } from "spotcheck/vitest";
import { applyFixes } from "../fixtures/apply-fix.ts";
import { fixture } from "../fixtures/causes/rounds.ts";
import { SPOTCHECK } from "../fixtures/checkout.ts";
import { losing } from "../fixtures/lost-state/twins.ts";
import { PAIRS } from "../fixtures/misleading/pairs.ts";
import { programOf } from "../fixtures/misleading/program.ts";
import { twin } from "../fixtures/resume-faults/twins.ts";
import { test as base } from "../fixtures/user-project.ts";

/** A sound program of nine steps. `line` prints one, and `before` and `after` add to it. */
const counting = ({ line = 'f"step={step} loss={1 / step:.6f}"', before = "", after = "" } = {}) => `
import os, pathlib, random, socket, sys, time
folder = pathlib.Path(sys.argv[1])
start = int((folder / "state").read_text()) if (folder / "state").exists() else 0
${before}
for step in range(start + 1, 10):
    print(${line})
    if step % 3 == 0:
        (folder / "partial").write_text(str(step))
        (folder / "partial").replace(folder / "state")
${after}
`;
const TRAIN = ["python", "train.py", "{checkpoint_dir}"];
const ids = ({ findings }: SweepReport) => findings.map(({ id }) => id);

const test = base.extend<{
  sweep: (source: string, options?: Partial<VerifyOptions>) => Promise<SweepReport>;
  cli: (cwd: string, args: string[]) => ReturnType<typeof execa>;
}>({
  sweep: ({ verify, folder }, use) =>
    use(async (source, options) => verify({ command: TRAIN, cwd: await folder({ "train.py": source }), ...options })),
  cli: ({ machine }, use) =>
    use((cwd, args) =>
      execa(process.execPath, [SPOTCHECK, "verify", ...args], {
        cwd,
        all: true,
        reject: false,
        env: { PATH: `${join(machine.python, "..")}:${process.env.PATH}` },
      }),
    ),
});

describe("no false alarms", () => {
  test("a clock and a random number are left out, and the report says so", async ({ sweep }) => {
    const report = await sweep(
      counting({ line: 'f"step={step} loss={1 / step} noise={random.random()} step_time={time.time()}"' }),
    );
    expect(report).toSurviveEveryCrash();
    expect(report.notes).toEqual([
      "Not tried, since --faults leaves them out: disk-full, damaged-save, rank-dies.",
      "Not tried, since the program has no handler for the signal, which is then a kill like any other: signal.",
      "Left out, because two runs from one state differ: noise.",
      "Left out, because they follow the clock or the process: step_time.",
      expect.stringMatching(/^Tried \d+ crash points, and inferred/),
    ]);
    expect(report.summary).toMatch(
      /^No findings at \d+ crash points\. \d+ restarts .* matched on loss, over 6 steps\.$/,
    );
  });

  test.for([
    ["no metric is steady", counting({ line: 'f"step={step} loss={random.random()}"' }), "Seed the program"],
    ["nothing is printed", counting({ line: '"working"' }), "--metrics"],
    ["nothing is saved", counting().replace("step % 3 == 0", "False"), "wrote no checkpoint"],
    [
      "only a table of metrics is kept",
      counting({ line: `open(folder / "metrics.csv", "a").write("1") and f"step={step} loss=1.5"` }).replace(
        "step % 3 == 0",
        "False",
      ),
      "save more often",
    ],
  ] as const)("it is inconclusive when %s", async ([, source, advice], { sweep }) => {
    expect(await sweep(source)).toMatchObject({
      verdict: "inconclusive",
      summary: expect.stringContaining(advice),
      findings: [],
    });
  });

  test.for([
    ["a counter that restarts at 0", counting({ line: 'f"[{step - start - 1}]\\ttrain-rmse:{1 / step:.5f}"' })],
    [
      "a first line that averages fewer steps",
      counting({ line: 'f"step={step} loss={min(step - start, 2) / step}" if step % 2 == 0 else ""' }),
    ],
    ["a closing summary", counting({ after: 'print("mean_loss:", start / 7)' })],
    ["clean-up after the last step", counting({ after: '(folder / "state").unlink()' })],
    ["a fixed port", counting({ before: 'server = socket.create_server(("127.0.0.1", 14321)); time.sleep(0.05)' })],
    [
      "a shared output file",
      counting({ before: 'open("scratch", "x").close(); time.sleep(0.05); os.remove("scratch")' }),
    ],
    [
      "absolute paths in the checkpoint",
      counting({
        before:
          'link = folder / "link"\nassert not link.is_symlink() or os.readlink(link) == str(folder)\nlink.is_symlink() or link.symlink_to(folder)',
      }),
    ],
  ] as const)("%s is sound", async ([, source], { sweep }) => {
    expect(await sweep(source)).toSurviveEveryCrash();
  });
});

test("the evidence is the exception, however much a launcher prints after it", async ({ sweep }) => {
  const report = await sweep(counting({ before: 'start and sys.exit("ValueError: the cause" + "\\n=====" * 60)' }));
  expect(report.findings[0]?.evidence).toBe("The restart exited with code 1: ValueError: the cause");
});

test("a restart that stops making steps is a hang", { tags: ["long"] }, async ({ sweep }) => {
  const report = await sweep(counting({ before: "start == 9 and time.sleep(600)" }));
  expect(ids(report)).toEqual(["hang after any kill"]);
});

test("--metrics reads any format, --ignore excuses a metric, and --artifact compares files", async ({ sweep }) => {
  const source = counting({
    line: 'f"<{step}> {1 / step} {start}"',
    after: '(folder / "model").write_text(str(start))',
  });
  const metrics = String.raw`<(?<step>\d+)> (?<loss>\S+) (?<start>\S+)`;
  expect((await sweep(source, { metrics })).findings[0]?.evidence).toMatch(/^start differs at step/);
  expect(await sweep(source, { metrics, ignore: ["start"] })).toSurviveEveryCrash();
  expect((await sweep(source, { metrics, ignore: ["start"], artifacts: ["model"] })).findings[0]?.evidence).toBe(
    "{checkpoint_dir}/model differs from the undisturbed run's",
  );
});

test("a shell program with a resume flag is torn in the middle of a large write", async ({ verify, folder }) => {
  const cwd = await folder({
    "train.sh": `
      [ -z "$2" ] || [ "$(wc -c < "$2")" = 100000 ] || exit 9
      for step in $(seq $((\${2:+\${2##*-}} + 1)) 6); do
        echo "step: $step loss: 0.$step"
        [ $((step % 2)) = 1 ] || cp weights "$1/save-$step"
      done`,
    weights: "w".repeat(100_000),
  });
  const report = await verify({
    cwd,
    command: ["sh", "train.sh", "{checkpoint_dir}"],
    resume: ["sh", "train.sh", "{checkpoint_dir}", "{latest_checkpoint}"],
  });
  expect(ids(report)).toEqual(["restart-failed after a kill during a save"]);
  expect(report.points.map(({ description }) => description)).toContain(
    "while writing save-4, 48.8 KiB of 97.7 KiB (after step 4)",
  );
});

test("--sagemaker gives the contract, and withholds SIGTERM", async ({ verify, sweep }) => {
  const before =
    'assert os.listdir(os.environ["SM_CHANNEL_TRAIN"]) == ["train.py"] and os.path.isdir(os.environ["SM_MODEL_DIR"])';
  expect(await sweep(counting({ before }), { sagemaker: true, channels: { train: "train.py" } })).toSurviveEveryCrash();
  expect(ids(await verify({ ...twin("signal-lost", "sound"), sagemaker: true }))).toContain("lost-work after SIGTERM");
});

test("a budget takes finished saves and then the most different states, and shards add up to the whole", async ({
  verify,
}) => {
  const torn = twin("torn-folder", "broken");
  const few = await verify({ ...torn, maxPoints: 6 });
  expect([few.crashPoints, ids(few)]).toEqual([6, ["restart-failed after a kill during a save"]]);
  expect(await verify({ ...twin("torn-folder", "sound"), maxPoints: 6 })).toMatchObject({
    verdict: "inconclusive",
    summary: expect.stringContaining("untried"),
  });
  expect(few.notes).toContainEqual(expect.stringMatching(/^Covered 6 of \d+ crash points/));

  const [first, second] = await Promise.all([verify({ ...torn, shard: "1/2" }), verify({ ...torn, shard: "2/2" })]);
  expect(second.crashPoints).toBeLessThan(second.crashPointsFound);
  expect(
    second.points.filter(({ result }, index) => result === "not run" && first.points[index]?.result === "not run"),
  ).toEqual([]);
});

test("sampling finds a slow torn write, and says what it is", async ({ sweep }) => {
  const source = counting().replace(
    '(folder / "partial").write_text(str(step))',
    'open(folder / "state", "w").close(); time.sleep(0.3); (folder / "partial").write_text(str(step))',
  );
  const report = await sweep(source, { sample: true });
  expect(report.findings.map(({ kind }) => kind)).toEqual(["restart-failed"]);
  expect(report.notes).toContainEqual(expect.stringContaining("sampled"));
});

test("--on sagemaker runs the restarts as training jobs, within the cap", async ({ sweep }) => {
  const source = counting({ line: `f"step={step} loss={1 / step + start * ('TRAINING_JOB_NAME' in os.environ)}"` });
  await expect(sweep(source, { on: "sagemaker" })).rejects.toThrow("--max-jobs");
  const report = await sweep(source, { on: "sagemaker", maxJobs: 8 });
  expect([report.crashPoints, ids(report)]).toEqual([4, ["diverged after any kill"]]);
});

test("the command line: exit codes, JSON, JUnit, a baseline, and no secret in any of them", async ({ cli, folder }) => {
  const cwd = await folder({ "train.py": counting({ before: 'assert not start, f"<no> {sys.argv}"' }) });
  const sweep = (...flags: string[]) => cli(cwd, [...flags, "--", ...TRAIN, "--api-key", "hunter2hunter2"]);
  const failed = await sweep(
    "--json",
    "r.json",
    "--junit",
    "r.xml",
    "--html",
    "r.html",
    "--write-baseline",
    "known.json",
  );
  const [json = "", junit, html] = await Promise.all(
    ["r.json", "r.xml", "r.html"].map((name) => readFile(join(cwd, name), "utf8")),
  );
  const [finding] = JSON.parse(json).findings;

  expect(failed.exitCode).toBe(1);
  expect(JSON.parse(json)).toMatchObject({
    verdict: "fail",
    crashPoints: expect.any(Number),
    findings: [{ kind: "restart-failed", crashPoint: expect.any(String) }],
  });
  expect(junit).toContain('<failure message="The restart exited with code 1: AssertionError: &lt;no>');
  const stored = await readFile(join(finding.replay.split(" ").at(-1), "replay.json"), "utf8");
  expect([failed.all, json, junit, html, stored].join()).not.toContain("hunter2");
  const shown = /replay +(.* replay \.spotcheck\/verify-\S+\/finding-1)$/m.exec(String(failed.all))?.[1] ?? "";
  const env = { SPOTCHECK_SECRET_1: "hunter2hunter2" };
  expect((await execa(shown, { cwd, shell: true, reject: false, env })).stdout).toContain("FAIL restart-failed");

  // The finding is accepted, but no restart of this program resumes, so there is nothing for a pass to rest on.
  expect(await sweep("--baseline", "known.json")).toMatchObject({ exitCode: 3, all: expect.stringMatching(/accept/i) });
  expect((await cli(cwd, ["--shard", "3/2", "--", ...TRAIN])).exitCode).toBe(2);
  expect((await cli(cwd, ["--", "true", "{checkpoint_dir}"])).exitCode).toBe(3);
});

test("a PyTorch loop that saves in place is caught, and passes with its fix", { tags: ["long"] }, async ({
  verify,
  folder,
}) => {
  const cwd = await folder({ "train.py": fixture("frameworks/torch_loop.py") });
  const options = { cwd, command: ["python", "train.py", "{checkpoint_dir}"] };
  const report = await verify(options);
  expect(ids(report)).toEqual(["restart-failed after a kill during a save"]);
  expect(applyFixes(report.findings, cwd)).toEqual([]);
  expect(await verify(options)).toSurviveEveryCrash();
});

test("--preview shows the live state and the saved keys of a program that prints nothing", async ({ cli, folder }) => {
  const { stdout } = await cli(await folder({}), ["--preview", "--", ...losing("none", "silent").command]);
  expect(stdout).toMatch(/Live state, at 12 updates:\n +weights .*model.*optimizer .*exp_avg.*state\.pt .*model/s);
});

test("--preview shows the steps, values and saves of one run", async ({ cli, folder }) => {
  const source = counting({
    line: 'f"step={step} loss={1 / step:.2f} lr=0.1"',
    before: 'open("runs", "a").write("x")',
  });
  const cwd = await folder({ "train.py": source });
  const { exitCode, stdout } = await cli(cwd, ["--preview", "--", ...TRAIN]);
  expect(exitCode).toBe(0);
  expect(stdout).toMatch(
    /Steps: 9, step 1 to step 9.*loss +9 values +1 to 0.11\n +lr .*no pass.*after step 3 +1 bytes +state/s,
  );
  expect(stdout).toContain("Live state: none");
});

test("a C program that holds its output back has its saves placed among its steps", async ({ verify, folder }) => {
  const cwd = await folder({
    "train.c": `
      #include <stdio.h>
      #include <unistd.h>
      int main(int count, char **words) {
        int step = 0;
        FILE *file = chdir(words[1]) ? NULL : fopen("state", "r");
        if (file && fscanf(file, "%d", &step) != 1) return 1;
        if (count > 2 && step == 6) return 0;
        while (step++ < 9) {
          printf("step=%d loss=%f\\n", step, 1.0 / step);
          if (step % 3) continue;
          file = fopen("partial", "w"); fprintf(file, "%d", step); fclose(file); rename("partial", "state");
        }
      }`,
  });
  await execa("cc", ["-o", "train", "train.c"], { cwd });
  expect(await verify({ cwd, command: ["./train", "{checkpoint_dir}"] })).toSurviveEveryCrash();
  expect((await verify({ cwd, command: ["./train", "{checkpoint_dir}", "broken"] })).findings).toMatchObject([
    { id: "wrong-steps after any kill", crashPoint: "after renaming partial to state (after step 6)" },
  ]);
});

test("verify is exported, and every run of a sweep has a history", async ({ folder, machine, scratch }) => {
  const cwd = await folder({ "train.py": counting() });
  const command = [machine.python, ...TRAIN.slice(1)];
  const report = await exportedVerify({ cwd, command }, { settings: { evidenceDir: scratch } });
  const names = readdirSync(join(report.evidence, "histories"));
  expect(report.verdict).toBe("pass");
  // The second undisturbed run is the restart from the empty state.
  expect(names.filter((name) => /restart|undisturbed/.test(name))).toHaveLength(report.crashPointsTried);
  const recorded = await readHistory(join(report.evidence, "histories", "001-recorded.jsonl"));
  const told = recorded.events.flatMap((event) =>
    event.type === "output" ? "line" : event.type === "state-changed" ? "change" : [],
  );
  expect(told.slice(0, 7)).toEqual(["line", "line", "line", "change", "change", "change", "line"]);
});

test("a version 2 baseline accepts one of two findings of a kind, and version 1 both", async ({ verify, folder }) => {
  const pair = PAIRS.find(({ habit }) => habit === "two faults that both diverge") ?? {};
  const verdictUnder = async (version: number) => {
    const known = JSON.stringify({ version, accepted: ["diverged after any kill"] });
    const cwd = await folder({ "train.py": programOf(pair), known });
    return (await verify({ cwd, command: [...TRAIN, "broken"], baseline: "known" })).verdict;
  };
  expect(await Promise.all([1, 2].map(verdictUnder))).toEqual(["pass", "fail"]);
});
