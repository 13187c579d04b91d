import { existsSync, readdirSync } from "node:fs";
import { readFile, writeFile } from "node:fs/promises";
import { shippedFile } from "../base/package-files.ts";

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

/** Writes a first config, test and program into the working folder. It never changes a file that is there. */
export async function init(): Promise<void> {
  const isModule = /"type"\s*:\s*"module"/.test(await readFile("package.json", "utf8").catch(() => ""));
  const config = readdirSync(".").find((name) => /^vite(st)?\.config\.[cm]?[jt]s$/.test(name));
  const files = {
    [config ?? `vitest.config.${isModule ? "ts" : "mts"}`]: CONFIG,
    "resume.test.ts": TEST,
    "example_train.py": await readFile(shippedFile("cli/starter/example_train.py"), "utf8"),
  };
  for (const [name, content] of Object.entries(files)) {
    const exists = existsSync(name);
    if (!exists) await writeFile(name, content, { flag: "wx" });
    console.log(`${exists ? "Kept " : "Wrote"} ${name}`);
  }
  if (config && !(await readFile(config, "utf8")).includes("spotcheck"))
    console.log(`\nAdd to ${config}: plugins: [spotcheck()], imported from "spotcheck/config".`);
  console.log(
    "\nAdd .spotcheck/ to .gitignore, and then try:\n  npx vitest run\n  npx spotcheck verify -- python3 example_train.py {checkpoint_dir}",
  );
}
