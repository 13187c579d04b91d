// What a sweep does to be quick, that none of it costs a finding, and how it keeps to a budget.
import { readdir } from "node:fs/promises";
import { join } from "node:path";
import { eventsOf, readHistory, type SweepReport, type VerifyOptions } from "spotcheck";
import { describe, expect } from "spotcheck/vitest";
import { type Parts, programOf } from "../fixtures/misleading/program.ts";
import { test as base } from "../fixtures/programs.ts";

const TRAIN = ["python", "train.py", "{checkpoint_dir}", "sound"];
const ids = ({ findings }: SweepReport) => findings.map(({ id }) => id);

const test = base.extend<{ sweep: (parts: Parts, options?: Partial<VerifyOptions>) => Promise<SweepReport> }>({
  sweep: ({ verify, folder }, use) =>
    use(async (parts, options) => {
      const cwd = await folder({ "train.py": programOf(parts) });
      return verify({ cwd, command: TRAIN, ...options });
    }),
});

async function outputsOf({ evidence }: SweepReport, purpose: string): Promise<string[][]> {
  const names = (await readdir(join(evidence, "histories"))).filter((name) => name.includes(purpose));
  const histories = await Promise.all(names.map((name) => readHistory(join(evidence, "histories", name))));
  return histories.map((history) => eventsOf(history, "output").map(({ line }) => line));
}

describe("a restart that has joined another", () => {
  /** As in Trainer, each save looks at what an unfinished one left in its folder. So no restart stands for another unrun. */
  const savesInFolders = (more: Parts = {}): Parts => ({
    load: `read(max((f"{name}/state" for name in os.listdir(folder) if (folder / name / "done").exists()), default="none")) or dict(FRESH)`,
    // A long end, since a busy machine looks at a restart's files less often.
    steps: 'range(s["step"] + 1, 40)',
    when: "step in (2, 4)",
    tell: 'time.sleep(0.07); print(f"step={step} loss={loss:.6f}")',
    ...more,
    save: `own = folder / f"{step:03}"
own.mkdir(exist_ok=True)
left = {path.name: path.stat().st_size for path in own.iterdir()}
${more.save ?? ""}
for name in "a", "state", "done": (own / name).write_text(json.dumps(s) if name != "done" else "")`,
  });
  const options = { faults: "kill-in-save", jobs: 2 };

  test("is stopped, and has that one's result", async ({ sweep }) => {
    const report = await sweep(savesInFolders(), options);
    expect(report.verdict).toBe("pass");
    const stopped = (await outputsOf(report, "restart")).filter((lines) => !lines.at(-1)?.startsWith("step=39"));
    expect(stopped.length).toBeGreaterThan(0);
    expect(report.notes).toContainEqual(expect.stringMatching(/Stopped [1-9]\d* restart/));
  });

  test("is none that read what the kill left, though it overwrote that long before it matters", async ({ sweep }) => {
    const readsLeftover = 'if left.get("a") and "state" not in left: s["torn"] = (own / "a").read_text()';
    const save = `${readsLeftover}\nif s.pop("torn", None): BROKEN = True`;
    const report = await sweep(savesInFolders({ save, after: "assert not BROKEN" }), options);
    expect(ids(report)).toEqual(["restart-failed after a kill during a save"]);
  });

  test("is none that saw other names before it trained", async ({ sweep }) => {
    const before = 'unfinished = [name for name in os.listdir(folder) if not (folder / name / "done").exists()]';
    // A restart from no save has none to join, and so would show the fault in any case.
    const report = await sweep(savesInFolders({ before, after: "assert not (start and unfinished)" }), options);
    expect(ids(report)).toEqual(["restart-failed after a kill during a save"]);
  });
});

describe("--max-seconds", () => {
  test("ends a program that is still being recorded, and says so", async ({ sweep }) => {
    expect(await sweep({ before: "time.sleep(3600)" }, { maxSeconds: 1 })).toMatchObject({
      verdict: "inconclusive",
      summary: expect.stringContaining("ran out before the program had run twice"),
    });
  });

  const IS_COLD = '"server.py" not in open("/proc/self/cmdline").read()';

  test("names the problem that there was no time to confirm", async ({ sweep }) => {
    const before = `if start and ${IS_COLD}: time.sleep(3600)\nassert not start`;
    expect(await sweep({ before }, { maxSeconds: 8, faults: "kill" })).toMatchObject({
      verdict: "inconclusive",
      summary: expect.stringContaining("could be confirmed: restart-failed after any kill"),
    });
  });

  test("earns no pass by ending a restart that hangs, though others of its kind were sound", async ({ sweep }) => {
    const report = await sweep({ before: "if start == 8: time.sleep(3600)" }, { maxSeconds: 9, faults: "kill" });
    expect(report).toMatchObject({ verdict: "inconclusive", summary: expect.stringContaining("may have hung") });
    expect(report.points.map(({ result }) => result)).toContain("not run");
  });
});

describe("a Python that a shell starts", () => {
  const SCRIPT = `mkdir -p "$TMPDIR/else" && cd "$TMPDIR/else" && export RATE=7
echo piped | python "$OLDPWD/train.py" "$@"
status=$?; echo "shell saw $status"; exit $status`;
  const TELLS = `print("is", "warm" if "server.py" in open("/proc/self/cmdline").read() else "cold", os.environ["RATE"], os.path.basename(os.getcwd()), input())`;

  test.for([
    ["sound", "", [], "shell saw 0"],
    ["failing", "if start == 4: sys.exit(5)", ["restart-failed after any kill"], "shell saw 5"],
    ["killed", "if start == 4: os.kill(os.getpid(), 9)", ["restart-failed after any kill"], "shell saw 137"],
  ] as const)(
    "is forked warm with its variables, folder and input: %s",
    async ([, fault, found, end], { folder, verify }) => {
      const cwd = await folder({ "train.py": programOf({ before: `${TELLS}\n${fault}` }), "run.sh": SCRIPT });
      const report = await verify({ cwd, command: ["sh", "run.sh", ...TRAIN.slice(2)], faults: "kill" });
      expect([report.verdict, ids(report)]).toEqual([found.length > 0 ? "fail" : "pass", found]);
      const outputs = await outputsOf(report, "-restart");
      expect(outputs.map(([first]) => first)).toContain("is warm 7 else piped");
      expect(outputs.map((lines) => lines.at(-1))).toContain(end);
      expect((await outputsOf(report, "recorded"))[0]?.[0]).toBe("is cold 7 else piped");
    },
  );
});

test.for([
  ["a file that is left open", 'keeper.file = open(folder / "last", "w"); keeper.file.write("written at exit")'],
  ["a finalizer", 'Keeper.__del__ = lambda _, path=folder / "last": path.write_text("written at exit")'],
])("a large interpreter still writes at exit through %s, in a cycle of objects", async ([, writes], { sweep }) => {
  const after = `class Keeper: pass
keeper = Keeper(); keeper.itself = keeper
sys.modules.update({f"library{index}": math for index in range(400)})
${writes}`;
  const { points } = await sweep({ after }, { faults: "kill" });
  expect(points.at(-1)?.files).toContainEqual({ path: "last", size: "written at exit".length });
});

describe("a save of hundreds of files", () => {
  const shards = 'for index in range(300): (own / f"shard-{index}").write_text(str(s["weight"] + index))';
  const sharded = (save: string): Parts => ({
    load: `read(max((f"{name}/state" for name in os.listdir(folder) if (folder / name / "state").exists()), default="none")) or dict(FRESH)`,
    before: 'if start: [float((folder / f"{start:03}/shard-{index}").read_text()) for index in range(300)]',
    when: "step in (4, 8)",
    save: `own = folder / f"{step:03}"; own.mkdir(exist_ok=True)\n${save}`,
  });
  const STATE = 'publish(s, f"{step:03}/state")';

  test("passes if it is marked as whole last", async ({ sweep }) => {
    expect((await sweep(sharded(`${shards}\n${STATE}`))).verdict).toBe("pass");
  });

  test("fails if a later one is marked before its files are written", async ({ sweep }) => {
    const report = await sweep(sharded(`if step == 8: ${STATE}\n${shards}\n${STATE}`), { faults: "kill-in-save" });
    expect(ids(report)).toEqual(["restart-failed after a kill during a save"]);
    // The states between two full listings have the files that had been written by then.
    const sizes = report.points.flatMap(({ description }) => /008\/shard-(\d+)/.exec(description)?.[1] ?? []);
    expect(sizes.map(Number)).toEqual(expect.arrayContaining([0, 299]));
  });
});
