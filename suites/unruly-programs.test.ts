// Small versions of what `npm run soak` tries at full size.

import { mkdir } from "node:fs/promises";
import { join } from "node:path";
import { execa } from "execa";
import { eventsOf, readHistory } from "spotcheck";
import { expect, test } from "spotcheck/vitest";
import { CHECKOUT, SPOTCHECK } from "../fixtures/checkout.ts";

const entryPoint = join(CHECKOUT, "fixtures/adjustable/train.py");
const command = (...flags: string[]) => ["python", entryPoint, "--out={checkpoint_dir}", "--steps=6", ...flags];

test.for(["invalid-utf8", "nan", "daemon"])(
  "a sound program with the habit %s survives a sweep",
  async (habit, { verify }) => {
    expect(await verify({ command: command(`--habit=${habit}`) })).toSurviveEveryCrash();
  },
);

test.for([
  ["input", "EOFError"],
  ["endless-line", "printed more than 64 MiB"],
])("a sweep refuses a program with the habit %s", async ([habit, reason], { verify }) => {
  await expect(verify({ command: command(`--habit=${habit}`) })).rejects.toThrow(reason);
});

test.for([
  ["values", "'step=1 a=1 b=2 c=3 d=4\\n' * 100_000", "more than 100,000 metric values"],
  ["steps", "'step=1\\n' * 400_000", "more than 100,000 metric values or steps"],
  ["lines", "'x\\n' * 1_000_001", "more than 1,000,000 lines"],
])("a sweep refuses too many %s without waiting for the run's end", async ([, text, reason], { verify }) => {
  const program = `import time; print(${text}, flush=True); time.sleep(3600)`;
  await expect(verify({ command: ["python", "-c", program, "{checkpoint_dir}"] })).rejects.toThrow(reason);
});

test("a script that opens its output anew loses none of it", async ({ verify }) => {
  const script = `echo "a line that is longer than those after it"; sleep 0.2
echo one > /dev/stderr; echo two > /dev/stdout; echo three > /proc/self/fd/1; echo four | tee /dev/fd/2 > /dev/null
ln -sf /dev/stdout "$TMPDIR/log"; echo five > "$TMPDIR/log"
(echo six > /dev/stdout) | tr a-z A-Z
exec "$@"`;
  const report = await verify({ command: ["sh", "-c", script, "sh", ...command()], faults: "kill" });
  expect(report).toSurviveEveryCrash();
  const history = await readHistory(join(report.evidence, "histories/001-recorded.jsonl"));
  const lines = eventsOf(history, "output").map(({ line }) => line);
  expect(lines.slice(1, 8)).toEqual(["one", "two", "three", "four", "five", "SIX", expect.stringMatching(/^step=1 /)]);
});

const LINE_BY_LINE = 'while read -r line; do echo "$line"; done';
const ON_A_TERMINAL = `
import os, pty, subprocess, sys
reader, writer = pty.openpty()
program = subprocess.Popen(sys.argv[1:], stdout=writer)
os.close(writer)
try:
    while True:
        os.write(1, os.read(reader, 64))
except OSError:
    sys.exit(program.wait())`;

test.for([
  { relay: "two commands of a pipeline", words: ["sh", "-c", `"$@" | cat | ${LINE_BY_LINE}`, "sh"] },
  { relay: "a tee, with its log,", words: ["sh", "-c", `"$@" | ${LINE_BY_LINE} | tee "$TMPDIR/log"`, "sh"] },
  { relay: "a launcher that gives it a terminal", words: ["python", "-c", ON_A_TERMINAL] },
])("a save is placed after the lines that $relay had still to pass on", async ({ words }, { verify }) => {
  const program = ["python", join(CHECKOUT, "fixtures/manual/stand_in.py"), "{checkpoint_dir}"];
  const report = await verify({ command: [...words, ...program], faults: "kill" });
  expect(report).toSurviveEveryCrash();
  expect(report.points.map(({ after }) => after)).toEqual([undefined, "step 30", "step 110"]);
});

test("a shell's calls do not fail because its children end meanwhile", async ({ verify }) => {
  const script = 'for _ in $(seq 300); do true & cd . || exit 9; done; wait; exec "$@"';
  expect(await verify({ command: ["sh", "-c", script, "sh", ...command()], faults: "kill" })).toSurviveEveryCrash();
});

test("a save of many like files is thinned, and the report says so", { tags: ["long"] }, async ({ verify }) => {
  const report = await verify({ command: command("--files=300"), maxPoints: 16 });
  expect(report).toSurviveEveryCrash();
  expect(report.crashPointsFound).toBeLessThan(600);
  expect(report.notes.join()).toContain("doubled");
});

test("a job that floods keeps its steps, and the two ends of its output", async ({ estimator }) => {
  const hyperparameters = { out: "/opt/ml/checkpoints", habit: "flood", megabytes: 20 };
  const run = await estimator({ entryPoint, spot: true, hyperparameters }).fit();
  expect(run).toHaveIterations({ total: 12, sinceRestore: 12 });
  expect(run.logs.join("\n").length).toBeLessThan(17 * 2 ** 20);
  const told = run.logs.filter((line) => /^step=(1|12) |left out/.test(line));
  expect(told).toEqual(
    [/^step=1 /, /\d+ lines of output are left out/, /^step=12 /].map((line) => expect.stringMatching(line)),
  );
});

test("a temporary folder whose name is too long for a socket will do", async ({ scratch, machine }) => {
  const TMPDIR = join(scratch, "mes modèles ".repeat(10));
  await mkdir(TMPDIR);
  const args = [SPOTCHECK, "verify", "--sagemaker", machine.python, ...command().slice(1)];
  expect((await execa(process.execPath, args, { cwd: scratch, env: { TMPDIR } })).stdout).toContain("PASS");
});
