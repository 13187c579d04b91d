import { existsSync, readdirSync } from "node:fs";
import { readFile, writeFile } from "node:fs/promises";
import { isInWheel, shippedFile } from "../base/package-files.ts";

const CONFIG = `import { spotcheck } from "spotcheck/config";
import { defineConfig } from "vitest/config";

export default defineConfig({ plugins: [spotcheck()] });
`;

const TEST = `import { expect, faults, test } from "spotcheck/vitest";

test("training survives a spot interruption", async ({ estimator }) => {
  const job = estimator({ entryPoint: "example_train.py", spot: true, hyperparameters: { out: "/opt/ml/checkpoints" } });

  const steady = await job.fit();
  const shaken = await job.fit({}, { faults: [faults.spotInterruption({ afterStep: 7 })] });

  expect(shaken).toResumeLike(steady);
});
`;

const PYTEST = `import spotcheck


def test_training_survives_any_kill(spotcheck_verify):
    report = spotcheck_verify(["python", "example_train.py", "{checkpoint_dir}"])

    spotcheck.assert_survives(report)
`;

const MARKS_OF_PYTHON =
  /^(pyproject\.toml|setup\.(py|cfg)|requirements.*\.txt|environment\.ya?ml|Pipfile|pytest\.ini)$/;
const SWEEP = "spotcheck verify -- python3 example_train.py {checkpoint_dir}";

/** Writes a first test and a program for it into the working folder. It never changes a file that is there. */
export async function init(): Promise<void> {
  const names = readdirSync(".");
  const isPython = isInWheel || (!names.includes("package.json") && names.some((name) => MARKS_OF_PYTHON.test(name)));
  const commands = await (isPython ? initPytest(names) : initVitest(names));
  await writeNew("example_train.py", await readFile(shippedFile("cli/starter/example_train.py"), "utf8"));
  console.log(`\nAdd .spotcheck/ to .gitignore, and then try:\n${commands.map((line) => `  ${line}`).join("\n")}`);
}

async function initPytest(names: string[]): Promise<string[]> {
  const file = `${names.includes("tests") ? "tests/" : ""}test_resume.py`;
  await writeNew(file, PYTEST);
  const install = isInWheel ? "pytest" : "pytest git+file:///path/to/spotcheck";
  return [`pip install ${install}`, `pytest ${file}`, SWEEP];
}

async function initVitest(names: string[]): Promise<string[]> {
  const isModule = /"type"\s*:\s*"module"/.test(await readFile("package.json", "utf8").catch(() => ""));
  const config = names.find((name) => /^vite(st)?\.config\.[cm]?[jt]s$/.test(name));
  await writeNew(config ?? `vitest.config.${isModule ? "ts" : "mts"}`, CONFIG);
  if (config && !(await readFile(config, "utf8")).includes("spotcheck"))
    console.log(`Add to ${config}: plugins: [spotcheck()], imported from "spotcheck/config".`);
  await writeNew("resume.test.ts", TEST);
  return ["npx vitest run", `npx ${SWEEP}`];
}

async function writeNew(name: string, content: string): Promise<void> {
  const exists = existsSync(name);
  if (!exists) await writeFile(name, content, { flag: "wx" });
  console.log(`${exists ? "Kept " : "Wrote"} ${name}`);
}
