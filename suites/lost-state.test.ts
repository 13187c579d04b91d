import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { execa } from "execa";
import { describe, expect } from "spotcheck/vitest";
import { CHECKOUT } from "../fixtures/checkout.ts";
import { HABITS, LOST_STATE, losing, wrongAbout } from "../fixtures/lost-state/twins.ts";
import { type Parts, programOf } from "../fixtures/misleading/program.ts";
import { test } from "../fixtures/programs.ts";

const fixture = (name: string) => join(CHECKOUT, "fixtures/lost-state", name);

describe("the probe", () => {
  // The `state` soak tries each fault with each habit.
  const twins = LOST_STATE.map((twin, index) => ({ ...twin, habit: HABITS[index % HABITS.length] as string }));
  test.for(twins)("names $part when $fault is lost, $habit", async (twin, { verify }) => {
    const maxPoints = twin.fault === "position-after-resume" ? undefined : 5;
    expect(wrongAbout(twin, await verify({ ...losing(twin.fault, twin.habit), maxPoints }))).toBeUndefined();
  });

  test.for([[["unseeded", "silent"]], [["noisy"]]])("passes the sound twin, %j", async ([habits = []], { verify }) => {
    const report = await verify(losing("none", ...habits));
    expect(report).toSurviveEveryCrash();
    expect(report.summary).toContain("the live state");
  });

  test("tells a dropped optimizer from noise, and the finding replays", async ({ verify }) => {
    const [finding] = (await verify({ ...losing("optimizer", "noisy", "silent"), maxPoints: 4 })).findings;
    expect(finding?.state[0]?.part).toBe("optimizer");
    expect(finding?.grid?.rows.map(({ part, isSame }) => [part, isSame[0]])).toEqual([
      ["weights", true],
      ["optimizer", false],
      ["schedule", true],
      ["random", true],
      ["data", true],
    ]);
    const replayed = await execa(finding?.replay ?? "", { shell: true, reject: false, all: true });
    expect(replayed.all).toContain("FAIL diverged: The weights of model differ");
  });

  test("--allow accepts what it names, and nothing else", async ({ verify }) => {
    expect(await verify({ ...losing("random"), allow: ["random"] })).toSurviveEveryCrash();
    const { findings } = await verify({ ...losing("optimizer"), allow: ["random", "data"], maxPoints: 3 });
    expect(findings[0]?.state[0]?.part).toBe("optimizer");
  });

  test("changes no number, and a silent program has no steps without it", async ({ verify, machine, scratch }) => {
    const { stdout } = await execa(machine.python, [fixture("any_part.py"), scratch, "none"]);
    const { chart } = await verify({ ...losing("none"), maxPoints: 2 });
    expect(chart?.reference.map(([step, loss]) => `step=${step} loss=${loss.toFixed(6)}`)).toEqual(stdout.split("\n"));
    const unprobed = await verify({ ...losing("none", "silent"), probe: false, maxPoints: 1 });
    expect(unprobed.recognised).toContain("no steps");
  });

  test("names the rank that was given another's random state", async ({ verify, machine }) => {
    const torchrun = [join(dirname(machine.python), "torchrun"), "--nproc-per-node=2"];
    const command = [...torchrun, fixture("two_ranks.py"), "{checkpoint_dir}", "broken"];
    const { findings } = await verify({ command, maxPoints: 2 });
    expect(findings.map(({ lost }) => lost?.details)).toEqual(["random on rank 1: torch differs in the restart"]);
  });
});

describe("saves", () => {
  const sweeping = (parts: Parts, twin: string) => ({
    files: { "train.py": programOf(parts) },
    command: ["python", "train.py", "{checkpoint_dir}", twin],
  });
  const keepingTwo = `publish(s, f"step-{step}"); kept.append(step)
while len(kept) > 2: (folder / f"step-{kept.pop(0)}").unlink()`;

  test.for<[string, Parts, RegExp]>([
    [
      "an average that is never printed",
      {
        fault: 'if BROKEN: s["average"] = 5.0',
        save: 's["saved_at"], s["pid"] = time.time(), os.getpid(); publish(s)',
      },
      /state differs from the undisturbed run's in average/,
    ],
    [
      "old checkpoints that a resumed run forgets to delete",
      {
        fault: 'kept = [] if BROKEN else sorted(int(p.name[5:]) for p in folder.glob("step-*"))',
        load: 'max((read(p.name) for p in folder.glob("step-*")), key=lambda each: each["step"], default=dict(FRESH))',
        save: keepingTwo,
      },
      /also keeps step-4/,
    ],
  ])("show %s", async ([, parts, evidence], { verify, folder }) => {
    const sweep = async (twin: string) => {
      const { files, command } = sweeping(parts, twin);
      return verify({ cwd: await folder(files), command });
    };
    expect(await sweep("sound")).toSurviveEveryCrash();
    expect((await sweep("broken")).findings.map((finding) => finding.evidence)).toEqual([
      expect.stringMatching(evidence),
    ]);
  });

  test("--tolerance lets a small difference through, and no large one", async ({ verify, folder }) => {
    const { files, command } = sweeping({ fault: 'if start: s["weight"] *= 1.00001' }, "broken");
    const cwd = await folder(files);
    expect((await verify({ cwd, command, tolerance: 1e-7 })).verdict).toBe("fail");
    expect(await verify({ cwd, command, tolerance: 1e-3 })).toSurviveEveryCrash();
  });

  test("are read key by key in each format, and no pickle is run", async ({ machine, scratch }) => {
    await execa(machine.python, [fixture("write_formats.py"), scratch]);
    const read = async (name: string) => {
      const files = ["first", "again", "changed"].map((folder) => join(scratch, folder, name));
      const { stdout } = await execa(machine.python, ["-B", join(CHECKOUT, "harness/python/saves/read.py"), ...files]);
      return stdout.split("\n").map((line) => JSON.parse(line));
    };
    for (const name of ["torch", "bfloat", "safetensors", "arrays.npz", "pickle", "json", "__0_0.distcp"]) {
      const [first, again, changed] = await read(name);
      expect(first, name).toMatchObject({ values: [{ name: "weight" }] });
      expect(again, name).toEqual(first);
      expect(changed.values[0].digest, name).not.toBe(first.values[0].digest);
    }
    expect((await read("torn"))[0].failure).toContain("BadZipFile");
    expect(existsSync(join(scratch, "sprung"))).toBe(false);
  });
});
