// Shows that each restore suite can fail: breaks what it guards in a copy of the project, and expects red everywhere.
import { cp, readFile, symlink, writeFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import { execa } from "execa";
import { scratchFolder } from "../harness/hosts/reaper.ts";

const BREAKAGES: [test: string, file: string, sound: string, broken: string][] = [
  ["restore after a crash", "trainer/attempt.ts", "this.#iteration = restored?.iteration ?? 0", "this.#iteration = 0"],
  ["boosted trees with 'XGBoost'", "trainer/loops/xgboost_loop.py", "restored.num_boosted_rounds() if", "0 if"],
  [
    "boosted trees with 'LightGBM'",
    "trainer/loops/lightgbm_loop.py",
    '"tree_learner": "data"',
    '"tree_learner": "serial"',
  ],
  ["restore from storage alone", "trainer/stored-loop.ts", "await run.upload(file, archive);", ""],
  ["datasets must all be given again", "trainer/trainer.ts", "if (problems.length > 0)", "if (problems.length > 1)"],
  ["what is not a run is refused", "trainer/trainer.ts", "if (!(await RunLog.existsAt(log.storage)))", "if (!log)"],
  [
    "canRestore is true only",
    "checkpoints/run-log.ts",
    "(await storage.read(entryKey(0))) !== undefined",
    "(await listAll(storage)).length > 0",
  ],
  [
    "canRestore throws",
    "checkpoints/run-log.ts",
    'if (hasCode((error as Error).cause, "NoSuchBucket"))',
    'if (!hasCode(error, ""))',
  ],
  ["maxFailures 2", "trainer/retries.ts", "attempts > allowed", "attempts > allowed + 1"],
  ["restore after finishing", "checkpoints/run-log.ts", "for (const old of dropped) await this.#drop(old);", ""],
];

const copy = scratchFolder("broken");
for (const path of (await execa("git", ["ls-files"])).stdout.split("\n")) await cp(path, join(copy, path));
await symlink(resolve("node_modules"), join(copy, "node_modules"));

for (const [test, file, sound, broken] of BREAKAGES) {
  const path = join(copy, "harness", file);
  const source = await readFile(path, "utf8");
  if (!source.includes(sound)) throw new Error(`${file} no longer has: ${sound}`);
  await writeFile(path, source.replace(sound, broken));
  const args = ["vitest", "run", "suites/restore", "-t", test, "--reporter=json", "--outputFile=report.json"];
  const { all } = await execa("npx", args, { cwd: copy, reject: false, all: true });
  await writeFile(path, source);

  const { numFailedTests: failed, numPassedTests: passed } = JSON.parse(
    await readFile(join(copy, "report.json"), "utf8"),
  );
  if (failed + passed === 0) throw new Error(`No test ran for "${test}":\n${all}`);
  const caught = failed > 0 && passed === 0;
  console.log(`${caught ? "caught" : "MISSED"}: ${test} (${failed} failed, ${passed} passed)`);
  if (!caught) process.exitCode = 1;
}
