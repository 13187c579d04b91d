import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { expect, faults } from "spotcheck/vitest";
import { CHECKOUT } from "../fixtures/checkout.ts";
import { type Parts, programOf } from "../fixtures/misleading/program.ts";
import { test } from "../fixtures/programs.ts";

test.for<[string, Parts, RegExp]>([
  [
    "a wrong save that a later one overwrites",
    {
      fault: 'if BROKEN and start == 4: s["best"] = 99.0',
      tell: 'print(f"step={step} loss={loss:.6f}"); s["best"] = loss if step in (2, 10) else s["best"]',
    },
    /state differs from the undisturbed run's in best/,
  ],
  [
    "a link to the best checkpoint that leads elsewhere after a resume",
    {
      fault: "",
      load: 'max((read(p.name) for p in folder.glob("step-*")), key=lambda each: each["step"], default=dict(FRESH))',
      save: `if step == 4 or (BROKEN and step == start + 4):
    (folder / "link").unlink(missing_ok=True); (folder / "link").symlink_to(f"step-{step}"); (folder / "link").replace(folder / "best")
publish(s, f"step-{step}")`,
    },
    /also keeps best -> step-\d+, and lacks best -> step-4/,
  ],
])("a sweep finds %s", async ([, parts, evidence], { verify, folder }) => {
  const cwd = await folder({ "train.py": programOf(parts) });
  const sweep = (twin: string) => verify({ cwd, command: ["python", "train.py", "{checkpoint_dir}", twin] });

  expect(await sweep("sound")).toSurviveEveryCrash();
  expect((await sweep("broken")).findings.map((finding) => finding.evidence)).toEqual([
    expect.stringMatching(evidence),
  ]);
});

test("toResumeLike finds an array that is saved, never printed and not restored", async ({ program }) => {
  const jobThat = (restores: string) =>
    program(
      `
      import os, time, numpy
      path = "/opt/ml/checkpoints/state.npz"
      state = dict(step=0, weight=numpy.ones(4), average=numpy.ones(4))
      if os.path.exists(path): state.update({key: numpy.load(path)[key] for key in "${restores}".split()})
      for step in range(int(state["step"]) + 1, 9):
          state["step"], state["weight"] = step, 0.8 * state["weight"]
          state["average"] = 0.9 * state["average"] + 0.1 * state["weight"]
          numpy.savez("/opt/ml/checkpoints/partial.npz", **state)
          os.replace("/opt/ml/checkpoints/partial.npz", path)
          print(f"step={step} loss={state['weight'].sum():.6f}", flush=True)
          time.sleep(0.1)`,
      { spot: true },
    );
  const interrupted = { faults: [faults.spotInterruption({ afterStep: 3 })] };
  const sound = await jobThat("step weight average");
  const lossy = await jobThat("step weight");
  const [steady, shaken, forgetful] = await Promise.all([
    sound.fit(),
    sound.fit({}, interrupted),
    lossy.fit({}, interrupted),
  ]);

  expect(shaken).toResumeLike(steady);
  expect(() => expect(forgetful).toResumeLike(steady)).toThrow(/state\.npz differs .* in average/);
  expect(forgetful).toResumeLike(steady, { ignore: ["average"] });
});

test("--on sagemaker takes the probe along", { tags: ["long"] }, async ({ verify, folder }) => {
  const cwd = await folder({ "train.py": await readFile(join(CHECKOUT, "fixtures/lost-state/any_part.py"), "utf8") });
  const command = ["python", "train.py", "{checkpoint_dir}", "optimizer", "silent"];
  const report = await verify({ cwd, command, on: "sagemaker", maxJobs: 8, faults: "kill" });
  expect(report.findings[0]?.state[0]?.part).toBe("optimizer");
});
