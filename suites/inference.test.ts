import fc from "fast-check";
import { readHistory } from "spotcheck";
import { expect } from "spotcheck/vitest";
import { glob } from "tinyglobby";
import { gistOf } from "../fixtures/exhaustive.ts";
import { programOf } from "../fixtures/misleading/program.ts";
import { test } from "../fixtures/programs.ts";
import { tagAllBut } from "../fixtures/tags.ts";

const COMMAND = ["python", "train.py", "{checkpoint_dir}", "sound"];
const NEWEST = 'max((path.relative_to(folder) for path in folder.glob("GLOB")), default="none")';

/** How a program saves, and how it does so in the one save that has the fault `torn`. */
const LAYOUTS = {
  "one file": {
    save: "publish(saved)",
    torn: '(folder / "state").write_text(json.dumps(saved))',
    load: "read()",
  },
  "numbered files": {
    save: 'publish(saved, f"state-{step:03}")',
    torn: '(folder / f"state-{step:03}").write_text(json.dumps(saved))',
    load: `read(${NEWEST.replace("GLOB", "state-*")})`,
  },
  "folders with a marker": {
    save: 'publish(saved, f"{step:03}/state"); (folder / f"{step:03}/done").touch()',
    torn: 'publish(0, f"{step:03}/done"); publish(saved, f"{step:03}/state")',
    load: `read(pathlib.Path(${NEWEST.replace("GLOB", "*/done")}).with_name("state"))`,
  },
  "folders that are renamed": {
    save: 'publish(0, "new/notes"); publish(saved, "new/state"); (folder / "new").rename(folder / f"{step:03}")',
    torn: 'publish(0, f"{step:03}/notes"); publish(saved, f"{step:03}/state")',
    load: `shutil.rmtree(folder / "new", ignore_errors=True) or read(pathlib.Path(${NEWEST.replace("GLOB", "*/notes")}).with_name("state"))`,
  },
  "a pointer": {
    save: 'publish(saved, f"state-{step}"); publish(f"state-{step}", "latest")',
    torn: 'publish(f"state-{step}", "latest"); publish(saved, f"state-{step}")',
    load: 'read(read("latest") or "none")',
  },
};

const shapes = fc.record({
  layout: fc.constantFrom(...(Object.keys(LAYOUTS) as (keyof typeof LAYOUTS)[])),
  fault: fc.constantFrom("none", "torn", "wrong value", "clears first"),
  saves: fc.integer({ min: 4, max: 7 }),
  savesAfterTheFault: fc.integer({ min: 0, max: 1 }),
});
type Shape = typeof shapes extends fc.Arbitrary<infer Value> ? Value : never;

function sourceOf({ layout, fault, saves, savesAfterTheFault }: Shape): string {
  const { save, torn, load } = LAYOUTS[layout];
  const faulty = {
    none: save,
    torn,
    // The calls and the sizes are those of every other save.
    "wrong value": `saved["momentum"] *= 0.5; ${save}`,
    "clears first": `[path.unlink() for path in sorted(folder.rglob("*")) if path.is_file()]; ${save}`,
  }[fault];
  return programOf({
    steps: `range(s["step"] + 1, ${3 * saves + 3})`,
    when: "step % 3 == 0",
    load: `${load} or dict(FRESH)`,
    save: `saved = dict(s)\nif step == ${3 * (saves - savesAfterTheFault)}: ${faulty}\nelse: ${save}`,
  });
}

for (const { cases, tags } of tagAllBut(fc.sample(shapes, { seed: 3, numRuns: 48 }), (_, index) => index < 5, "soak"))
  test.for(cases)(
    "inference costs no finding with $layout, $saves saves and the late fault $fault",
    { tags },
    async (shape, { verify, folder }) => {
      const cwd = await folder({ "train.py": sourceOf(shape) });
      const inferred = await verify({ cwd, command: COMMAND });
      const exhaustive = await verify({ cwd, command: COMMAND, exhaustive: true, cold: true });

      expect(gistOf(inferred)).toEqual(gistOf(exhaustive));
      expect(inferred.verdict).toBe(shape.fault === "none" ? "pass" : "fail");
      expect(inferred.crashPointsTried).toBeLessThan(exhaustive.crashPoints);
      expect(exhaustive).toMatchObject({ crashPointsTried: exhaustive.crashPoints, crashPointsInferred: 0 });
    },
  );

test("a stale lock is waited for in full once, and again to confirm it", async ({ verify, folder }) => {
  const before = 'while (folder / "lock").exists(): time.sleep(0.1)\n(folder / "lock").touch()';
  const cwd = await folder({ "train.py": programOf({ before, after: '(folder / "lock").unlink()' }) });
  const { findings, evidence } = await verify({ cwd, command: COMMAND, jobs: 1 });
  expect(findings).toMatchObject([{ id: "hang after any kill" }]);

  const files = await glob("histories/*-{restart,confirm}.jsonl", { cwd: evidence, absolute: true });
  const waits = (await Promise.all(files.sort().map((file) => readHistory(file)))).flatMap(({ events }) =>
    events.flatMap(({ type, at }) => (type === "cut-off" ? at - (events[0]?.at ?? 0) : [])),
  );
  const [first = 0, ...later] = waits;
  expect(later.filter((wait) => wait > 0.9 * first)).toHaveLength(1);
  expect(later.length).toBeGreaterThan(2);
});
