// `spotcheck watch` in front of a job, from npm's command and from Python's.
import { once } from "node:events";
import { cpSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { describe, expect } from "spotcheck/vitest";
import { CHECKOUT, SPOTCHECK } from "../fixtures/checkout.ts";
import { processesMentioning } from "../fixtures/processes.ts";
import { test } from "../fixtures/python-project.ts";

const COUNTS_SIGNALS = `
import signal, sys, time
got = []
signal.signal(signal.Signals[sys.argv[1]], lambda *_: got.append(1))
print("ready", flush=True)
while not got:
    time.sleep(0.01)
time.sleep(0.5)
sys.exit(40 + len(got))`;

describe.for(["npm", "Python"])("the command of %s", (kind) => {
  const own = test.extend<{ watch(...words: string[]): ReturnType<typeof start> }>({
    watch: ({ machine, packages, scratch }, use) =>
      use((...words) => {
        const command = kind === "npm" ? [process.execPath, SPOTCHECK] : [machine.python, "-m", "spotcheck"];
        return start([...command, "watch", ...words], scratch, packages);
      }),
  });
  const start = ([program = "", ...words]: string[], cwd: string, PYTHONPATH: string) =>
    execa(program, words, { cwd, env: { PYTHONPATH }, stdin: "pipe", reject: false, detached: true });
  const RECORDS = ["--records", "records", "--"];

  own("passes on input, output, words and the exit code", async ({ watch }) => {
    const job = watch(...RECORDS, "sh", "-c", 'cat; echo "$@" >&2; exit 7', "-", "--stop", "--", "a  b");
    job.stdin.end("typed");
    expect(await job).toMatchObject({ exitCode: 7, stdout: "typed", stderr: "--stop -- a  b" });
  });

  own.for([
    ["SIGTERM", "it alone"],
    ["SIGUSR1", "it alone"],
    ["SIGINT", "its group"],
    ["SIGUSR1", "its group"],
  ] as const)("gives the job one %s that is sent to %s", async ([signal, whom], { watch, machine }) => {
    const job = watch(...RECORDS, machine.python, "-c", COUNTS_SIGNALS, signal);
    await once(job.stdout, "data");
    process.kill((whom === "its group" ? -1 : 1) * (job.pid as number), signal);
    expect(await job).toMatchObject({ exitCode: 41, stderr: "" });
  });

  own.for(["TERM", "USR1", "PIPE", "KILL"])("dies of SIG%s if the job does", async (name, { watch }) => {
    expect((await watch(...RECORDS, "sh", "-c", `kill -${name} $$`)).signal).toBe(`SIG${name}`);
  });

  own("takes the job with it when it is killed", async ({ watch, machine, scratch }) => {
    const job = watch(...RECORDS, machine.python, "-c", COUNTS_SIGNALS, "SIGTERM", scratch);
    await once(job.stdout, "data");
    job.kill("SIGKILL");
    await expect.poll(() => processesMentioning(scratch)).toEqual([]);
  });

  own.for([
    [["--records", "", "true"], 2, "empty name"],
    [["--allow", "weights", ...RECORDS, "true"], 2, "random"],
    [["--baseline", "none.json", ...RECORDS, "true"], 2, "none.json"],
    [["--json", "report.json", ...RECORDS, "true"], 2, "with no command"],
    [["--records", "none"], 2, "no such folder"],
    [[...RECORDS, "no-such-program"], 127, "Cannot run no-such-program"],
  ] as const)("refuses %j", async ([words, exitCode, told], { watch }) => {
    expect(await watch(...words)).toMatchObject({ exitCode, stderr: expect.stringContaining(told) });
  });
});

test("one line turns it on in a script, where there is no Node", { tags: ["long"] }, async ({
  machine,
  packages,
  folder,
}) => {
  const source = readFileSync(join(CHECKOUT, "fixtures/watch/watched_loop.py"), "utf8")
    .replace("FOLDER, DROPPED =", 'import spotcheck; spotcheck.watch("records", stop=True)\nFOLDER, DROPPED =')
    .replace("range(done + 1, 5000)", "range(done + 1, done + 8)");
  const cwd = await folder({ "train.py": source });
  const env = { PYTHONPATH: packages, PATH: "" };
  const start = (...dropped: string[]) =>
    execa(machine.python, ["train.py", ".", ...dropped], { cwd, env, reject: false });

  expect(await start()).toMatchObject({ exitCode: 0, stderr: "" });
  expect(await start("schedule")).toMatchObject({
    exitCode: 1,
    stdout: "",
    stderr: expect.stringContaining("do not match the save that was loaded: schedule (scheduler.last_epoch)"),
  });
  const report = await execa(process.execPath, [SPOTCHECK, "watch", "--records", "records"], { cwd, reject: false });
  expect(report.stdout).toMatch(/cause +scheduler is not loaded.*\n +source +train\.py:\d+ +saved = torch\.load/);
});

test("a page shows the program's names as text, and a damaged record earns no pass", async ({ scratch }) => {
  cpSync(join(CHECKOUT, "fixtures/formats/watch-v1/records"), scratch, { recursive: true });
  const edit = (start: number, script: string) =>
    execa("sed", ["-i.old", script, join(scratch, `start-000${start}/step-0.rank-0.resume.json`)]);
  await edit(2, "s/^.//");
  await edit(3, "s/optimizer.exp_avg/<script>/g");
  const words = [SPOTCHECK, "watch", "--records", ".", "--html", "page.html"];
  const { stdout } = await execa(process.execPath, words, { cwd: scratch, reject: false });
  expect(stdout).toContain("INCONCLUSIVE Its record cannot be read.");
  expect(readFileSync(join(scratch, "page.html"), "utf8")).toMatch(/^(?!.*<script>).*(&lt;|&#60;)script/s);
});
