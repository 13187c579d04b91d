// What a user of vitest sees when a test fails.
import { existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { verify } from "spotcheck";
import { expect } from "spotcheck/vitest";
import { VITEST } from "../fixtures/checkout.ts";
import { programOf } from "../fixtures/misleading/program.ts";
import { runVitest, test, WITHOUT_VITEST } from "../fixtures/user-project.ts";

const IMPORTS = 'import { expect, faults, test } from "spotcheck/vitest";';

const PROGRAM = `
  import pathlib, sys, time
  flaw, save = sys.argv[2], pathlib.Path("/opt/ml/checkpoints/step")
  start = int(save.read_text()) if save.exists() else 0
  if start and flaw == "crashes":
      for _ in range(3000): print("chatter " * 12)
      raise RuntimeError("cannot load")
  if flaw == "hangs": print("waiting for a lock", flush=True); time.sleep(600)
  for step in range(start + 1, 13):
      print(f"step={step} loss={1 / step:.6f} accuracy={step / (13 + bool(start)):.6f}", flush=True)
      if step % 3 == 0: save.write_text(str(step))
      time.sleep(0.1)`;

test("a job that crashes on resume, times out or diverges gets a page and a short account", async ({
  project,
  machine,
}) => {
  const root = await project({
    "train.py": PROGRAM,
    "jobs.test.ts": `${IMPORTS}
      const job = (flaw) => ({ entryPoint: "train.py", spot: true, hyperparameters: { flaw } });
      const interrupted = { faults: [faults.spotInterruption({ afterStep: 7 })] };
      test.concurrent("crashes", ({ estimator }) => estimator(job("crashes")).fit({}, interrupted));
      test.concurrent("job-times-out", ({ estimator }) =>
        estimator({ ...job("hangs"), maxRunSeconds: 99 }).fit({}, { timeoutSeconds: 30 }));
      test.concurrent("test-times-out", { timeout: 30_000 }, ({ estimator }) =>
        estimator({ ...job("hangs"), maxRunSeconds: 99 }).fit({}, { timeoutSeconds: 99 }));
      test.concurrent("diverges", async ({ estimator }) => {
        const { fit } = estimator(job("none"));
        expect(await fit({}, interrupted)).toResumeLike(await fit());
      });`,
  });
  const env = { SPOTCHECK_PYTHON: machine.python, SPOTCHECK_STOP_GRACE_SECONDS: "0" };
  await runVitest(root, env, ["--reporter=junit", "--outputFile=junit.xml"]);

  const junit = readFileSync(join(root, "junit.xml"), "utf8");
  const failureOf = (name: string) => junit.split("<testcase").find((each) => each.includes(`name="${name}"`)) ?? "";
  const pageOf = (name: string) =>
    readFileSync(join(root, /Report: (\S+html)/.exec(failureOf(name))?.[1] ?? ""), "utf8");
  expect(junit.length).toBeLessThan(30_000);
  expect(failureOf("crashes")).toMatch(/in attempt 2, which resumed from a checkpoint.*RuntimeError: cannot load/s);
  expect(pageOf("crashes")).toContain("RuntimeError: cannot load");
  for (const name of ["job-times-out", "test-times-out"]) {
    expect(failureOf(name)).toMatch(/in attempt 1, which began with no checkpoint.*waiting for a lock/s);
    expect(pageOf(name)).toContain("waiting for a lock");
  }
  expect(/<figure.*<\/figure>/s.exec(pageOf("diverges"))?.[0]).toContain("accuracy");
});

test("a misspelt option gets the nearest name", ({ estimator }) => {
  expect(() => estimator({ entryPoint: "a.py", instanceCont: 2 } as never)).toThrow('Did you mean "instanceCount"?');
  const instanceGroups = [{ name: "a", instance_type: "ml.c5.xlarge", instanceCount: 1 }];
  expect(() => estimator({ entryPoint: "a.py", instanceGroups } as never)).toThrow('Did you mean "instanceType"?');
});

test("watch mode reruns the test whose script has changed, and no other", async ({
  project,
  machine,
  onTestFinished,
}) => {
  const testOf = (name: string) =>
    `${IMPORTS} test("runs", async ({ estimator }) => console.log((await estimator({ entryPoint: "${name}/train.py" }).fit()).logs.filter((line) => line.startsWith("I am")).join()));`;
  const root = await project({
    "a/train.py": 'print("I am a")',
    "b/train.py": 'print("I am b")',
    "a.test.ts": testOf("a"),
    "b.test.ts": testOf("b"),
  });
  const env = { ...WITHOUT_VITEST, NO_COLOR: "1", SPOTCHECK_PYTHON: machine.python };
  const watching = execa(process.execPath, [VITEST, "--watch"], { cwd: root, env, all: true, reject: false });
  onTestFinished(async () => void (watching.kill() && (await watching)));
  let printed = "";
  watching.all.on("data", (text) => {
    printed += text;
  });

  await expect.poll(() => printed).toContain("Waiting for file changes");
  printed = "";
  writeFileSync(join(root, "a/train.py"), 'print("I am new")');
  await expect.poll(() => printed).toMatch(/I am new.*Waiting for file changes/s);
  expect(printed).not.toContain("I am b");
});

test("only the newest evidence stays, and no folder goes that lacks the mark", async ({ folder, machine }) => {
  const cwd = await folder({ "train.py": programOf({}), "evidence/mine/notes": "" });
  const evidenceDir = join(cwd, "evidence");
  const options = { cwd, command: [machine.python, "train.py", "{checkpoint_dir}", "sound"], maxPoints: 1 };
  const sweep = async () => (await verify(options, { settings: { evidenceDir, keepEvidence: 1 } })).evidence;

  const spared = await sweep();
  rmSync(join(spared, "removable.txt"));
  const old = await sweep();
  const newest = await sweep();
  expect([spared, old, newest].map(existsSync)).toEqual([true, false, true]);
  expect(readdirSync(join(evidenceDir, "mine"))).toEqual(["notes"]);
});
