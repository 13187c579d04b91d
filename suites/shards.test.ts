// A sweep that is split over machines. Each stage is a process of its own, in a checkout of its own.
import { readdir, readFile, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { execa } from "execa";
import type { SweepReport } from "spotcheck";
import { expect } from "spotcheck/vitest";
import { SPOTCHECK } from "../fixtures/checkout.ts";
import { programOf } from "../fixtures/misleading/program.ts";
import { test as base } from "../fixtures/programs.ts";

interface Split {
  place: string;
  /** Runs `verify` with these flags, in a new folder that holds the program. */
  stage(source: string, flags: string[], env?: Record<string, string>): Promise<{ exitCode?: number; all?: string }>;
  merge(source: string, env?: Record<string, string>): Promise<SweepReport>;
}

const test = base.extend<{ split: Split }>({
  async split({ machine, folder, scratch }, use) {
    const place = join(scratch, "shared");
    const stage: Split["stage"] = async (source, flags, env) => {
      const command = [machine.python, "train.py", "{checkpoint_dir}", "sound"];
      const cwd = await folder({ "train.py": source });
      return execa(process.execPath, [SPOTCHECK, "verify", ...flags, "--", ...command], {
        cwd,
        env,
        all: true,
        reject: false,
      });
    };
    const merge: Split["merge"] = async (source, env) => {
      const json = join(scratch, "merged.json");
      await rm(json, { force: true });
      const { all } = await stage(source, ["--merge", place, "--json", json], env);
      return JSON.parse(await readFile(json, "utf8").catch(() => Promise.reject(new Error(all))));
    };
    await use({ place, stage, merge });
  },
});

/** Of eleven saves, one loses a value and one is written in place. Neither is among those that the recording tries. */
const TWO_FAULTS = programOf({
  steps: 'range(s["step"] + 1, 25)',
  when: "step % 2 == 0 and step < 24",
  save: `if step == 14: (folder / "state").write_text(json.dumps(s))
else: publish({**s, "momentum": 0.0} if step == 6 else s)`,
});

const findingsOf = ({ verdict, findings }: SweepReport) => [
  verdict,
  findings.map(({ id, crashPoints, state, source }) => ({ id, crashPoints, state, source })),
];

test("four shards give the findings of one machine, from one recording", async ({ split, scratch }) => {
  const { place, stage, merge } = split;
  const alone = join(scratch, "alone.json");
  await stage(TWO_FAULTS, ["--json", alone]);
  const expected: SweepReport = JSON.parse(await readFile(alone, "utf8"));
  expect(expected.findings.map(({ id }) => id)).toEqual([
    "diverged after any kill",
    "restart-failed after a kill during a save",
  ]);

  expect(await stage(TWO_FAULTS, ["--record", place])).toMatchObject({ exitCode: 0 });
  for (const shard of ["1/4", "2/4", "3/4", "4/4"]) {
    const { exitCode, all } = await stage(TWO_FAULTS, ["--shard", shard, "--recording", place]);
    expect([exitCode, all]).toEqual([0, expect.not.stringContaining("undisturbed")]);
  }
  const merged = await merge(TWO_FAULTS);
  expect(findingsOf(merged)).toEqual(findingsOf(expected));
  expect(merged.points.map(({ result }) => result)).toEqual(expected.points.map(({ result }) => result));
  const histories = await readdir(join(merged.evidence, "histories"));
  expect(histories.filter((name) => /\d-recorded/.test(name))).toEqual(["recording-001-recorded.jsonl"]);
  expect(histories).toContainEqual(expect.stringMatching(/^shard-\d-of-4-.*restart/));
  const replayed = await execa("sh", ["-c", merged.findings[1]?.replay ?? ""], { reject: false });
  expect(replayed).toMatchObject({ exitCode: 1, stdout: expect.stringContaining("FAIL restart-failed") });
});

test("a merge is inconclusive until every shard of that very recording is there", async ({ split }) => {
  const { place, stage, merge } = split;
  const sound = programOf({});
  const shard = (which: string) => stage(sound, ["--shard", which, "--recording", place]);
  await stage(sound, ["--record", place]);
  await shard("2/2");
  expect(await merge(sound)).toMatchObject({ verdict: "inconclusive", summary: expect.stringContaining("shard 1/2") });
  await shard("1/2");
  expect((await merge(sound)).verdict).toBe("pass");
  await stage(sound, ["--record", place]);
  expect(await merge(sound)).toMatchObject({ verdict: "inconclusive", summary: expect.stringContaining("No shard") });
});

test("a recording holds no secret, and serves no other code, options or kind of machine", async ({ split }) => {
  const { place, stage } = split;
  const SECRET = "correct-horse-battery";
  const source = programOf({
    before: 's["note"] = os.environ["HF_TOKEN"]',
    tell: `print(f"step={step} loss={loss * float(os.environ.get('DIGITS', 1)):.6f}")`,
  });
  const asShard = ["--shard", "1/1", "--recording", place];
  const refusal = (words: string) => ({ exitCode: 2, all: expect.stringContaining(words) });
  const env = { HF_TOKEN: SECRET };
  expect(await stage(source, asShard, env)).toMatchObject(refusal("--record first"));
  expect((await stage(source, ["--record", place], env)).all).toContain("need them in SPOTCHECK_SECRET_1");
  expect(await stage(source, asShard, env)).toMatchObject(refusal("Put it in the variable SPOTCHECK_SECRET_1"));

  const given = { ...env, SPOTCHECK_SECRET_1: SECRET };
  expect(await stage(source, asShard, given)).toMatchObject({ exitCode: 0 });
  for (const name of await readdir(place)) expect(await readFile(join(place, name), "latin1")).not.toContain(SECRET);
  expect(await stage(`${source}# edited`, asShard, given)).toMatchObject(refusal("another train.py"));
  expect(await stage(source, [...asShard, "--s3-lag"], given)).toMatchObject(refusal("another s3Lag"));
  expect(await stage(source, asShard, { ...given, DIGITS: "1.5" })).toMatchObject(refusal("machines of one kind"));
  expect(await stage(source, ["--recording", place], given)).toMatchObject(refusal("three stages"));

  const file = join(place, "recording.spotcheck");
  await writeFile(file, (await readFile(file)).subarray(0, 2000));
  expect(await stage(source, asShard, given)).toMatchObject(refusal("is damaged"));
});
