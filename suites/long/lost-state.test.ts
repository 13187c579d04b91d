// @module-tag long

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { describe, expect } from "spotcheck/vitest";
import { CHECKOUT } from "../../fixtures/checkout.ts";
import {
  LOST_STATE,
  losing,
  NO_SHARDED_OPTIMIZER,
  ONE_RANDOM_STATE,
  wrongAbout,
} from "../../fixtures/lost-state/twins.ts";
import { type Parts, programOf } from "../../fixtures/misleading/program.ts";
import { test } from "../../fixtures/programs.ts";

const fixture = (name: string) => join(CHECKOUT, "fixtures/lost-state", name);

describe("the probe", () => {
  // Each sweep starts PyTorch cold several times. The `state` soak tries every fault with every habit.
  const habits: Record<string, string> = { average: "unseeded" };
  // `fixes.test.ts` has losses of these kinds, several in one sweep.
  const moreOfTheSame = ["optimizer", "schedule", "random", "position", "shuffle", "best", "counter"];
  for (const twin of LOST_STATE) {
    const tags = moreOfTheSame.includes(twin.fault) ? ["soak"] : [];
    test(`names what '${twin.fault}' has lost`, { tags }, async ({ verify }) => {
      // A second kill comes last in the plan, and only it shows that fault.
      const maxPoints = twin.fault === "position-after-resume" ? undefined : 5;
      const report = await verify({ ...losing(twin.fault, twin.needs ?? habits[twin.fault] ?? "seeded"), maxPoints });
      expect(wrongAbout(twin, report)).toBeUndefined();
    });
  }

  const twoRanks = async () => ["python", fixture("fork_ranks.py")];
  test.for([
    { script: "two_ranks.py", twin: ONE_RANDOM_STATE, launcher: twoRanks },
    { script: "sharded.py", twin: NO_SHARDED_OPTIMIZER, launcher: twoRanks },
  ])("passes $script, and names what its broken twin has lost", async ({ script, twin, launcher }, { verify }) => {
    const command = [...(await launcher()), fixture(script), "{checkpoint_dir}"];
    expect(await verify({ command: [...command, "none"] })).toSurviveEveryCrash();
    expect(wrongAbout(twin, await verify({ command: [...command, twin.fault], faults: "kill" }))).toBeUndefined();
  });

  test("passes a sound twin that is unseeded, silent and noisy", async ({ verify }) => {
    const report = await verify(losing("none", "unseeded", "silent", "noisy"));
    expect(report).toSurviveEveryCrash();
    expect(report.summary).toContain("the live state");
  });

  test("tells a dropped optimizer from noise and from what is allowed, and the finding replays", async ({ verify }) => {
    const [finding] = (await verify({ ...losing("optimizer", "noisy", "silent"), allow: ["random"], maxPoints: 4 }))
      .findings;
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

  test("--allow accepts other random numbers", async ({ verify }) => {
    expect(await verify({ ...losing("random"), allow: ["random"] })).toSurviveEveryCrash();
  });

  test("changes no number", async ({ machine, folder, scratch }) => {
    const file = join(scratch, "probe.jsonl");
    const printed = async (env: Record<string, string>) =>
      (await execa(machine.python, [fixture("any_part.py"), await folder({}), "none"], { env })).stdout;
    const probed = await printed({ PYTHONPATH: join(CHECKOUT, "harness/python/site"), SPOTCHECK_PROBE_FILE: file });
    expect(readFileSync(file, "utf8")).toContain('"step": 12');
    expect(probed).toBe(await printed({}));
  });
});

describe("saves", () => {
  const sweeping = (parts: Parts, twin: string) => ({
    files: { "train.py": programOf(parts) },
    command: ["python", "train.py", "{checkpoint_dir}", twin],
  });
  const newest =
    'max((read(p.name) for p in folder.glob("step-*")), key=lambda each: each["step"], default=dict(FRESH))';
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
        load: newest,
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

  test("show forgotten checkpoints as a finding of their own, beside values that differ", async ({
    verify,
    folder,
  }) => {
    const fault = 'kept = []\nif start: s["weight"] *= 1.1';
    const { files, command } = sweeping({ fault, load: newest, save: keepingTwo, when: "step % 2 == 0" }, "broken");
    const { findings } = await verify({ cwd: await folder(files), command, maxPoints: 4 });
    expect(findings.map(({ evidence }) => evidence)).toEqual([
      expect.stringContaining("loss differs"),
      expect.stringContaining("ends with 4 checkpoints"),
    ]);
    const replayed = await execa(findings[1]?.replay ?? "", { shell: true, reject: false, all: true });
    expect(replayed.all).toContain("ends with 4 checkpoints");
  });

  test("--tolerance lets a small difference through, and no large one", async ({ verify, folder }) => {
    const { files, command } = sweeping({ fault: 'if start: s["weight"] *= 1.00001' }, "broken");
    const cwd = await folder(files);
    expect((await verify({ cwd, command, tolerance: 1e-7 })).verdict).toBe("fail");
    expect(await verify({ cwd, command, tolerance: 1e-3 })).toSurviveEveryCrash();
  });
});
