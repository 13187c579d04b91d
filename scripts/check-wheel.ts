// Installs the Python package into fresh environments, from a wheel and from the git URL of this checkout's last commit.
import assert from "node:assert/strict";
import { mkdir, readdir, readFile, symlink, writeFile } from "node:fs/promises";
import { delimiter, join } from "node:path";
import { execa } from "execa";
import { scratchFolder } from "../harness/hosts/reaper.ts";

const pip = (python: string, ...words: string[]) =>
  execa(python, ["-m", "pip", ...words, "--quiet", "--disable-pip-version-check"], { stderr: "inherit" });

/** Makes a project with an environment of its own, and finds a fault there in both ways. */
async function check(origin: string, findPackage: (python: string) => Promise<string>): Promise<void> {
  const cwd = scratchFolder("project");
  const bin = join(scratchFolder("environment"), "bin");
  await execa("python3", ["-m", "venv", join(bin, "..")]);
  const python = join(bin, "python");
  const installed = async () => JSON.parse((await execa(python, ["-m", "pip", "list", "--format=json"])).stdout).length;
  const before = await installed();
  await pip(python, "install", await findPackage(python));
  assert.equal(await installed(), before + 1, "It must add no dependency.");
  await pip(python, "install", "pytest");

  // Of Node's commands, only `node` itself is within reach.
  const onlyNode = join(cwd, ".bin");
  await mkdir(onlyNode);
  await symlink(process.execPath, join(onlyNode, "node"));
  const there = execa({ cwd, all: true, reject: false, env: { PATH: [bin, onlyNode].join(delimiter) } });
  await there`spotcheck init`;
  assert.match((await there`pytest`).all, /1 passed/);

  const program = await readFile(join(cwd, "example_train.py"), "utf8");
  await writeFile(join(cwd, "example_train.py"), program.replace('checkpoint.with_suffix(".partial")', "checkpoint"));
  for (const result of [
    await there`spotcheck verify -- python example_train.py {checkpoint_dir}`,
    await there`pytest`,
  ]) {
    assert.match(result.all, /restart-failed after a kill during a save.*replay +spotcheck replay/s);
    assert.equal(result.exitCode, 1);
  }

  // The cloud loads most of the npm packages that a sweep does not.
  const cloud = "import spotcheck; cloud = spotcheck.LocalCloud(); print(cloud.region); cloud.assert_jobs_resumed()";
  assert.equal((await execa(python, ["-c", cloud], { cwd })).stdout, "us-west-2");

  const withoutNode = execa({ cwd, all: true, reject: false, env: { PATH: bin } });
  const watched = "import sys; sys.exit(7 * ('spotcheck_watch' in sys.modules))";
  assert.equal((await withoutNode`spotcheck watch --records records -- python -c ${watched}`).exitCode, 7);
  console.log(`The Python package works, installed from ${origin}: init, verify, pytest, the local cloud and watch`);
}

await Promise.all([
  check("a wheel", async (python) => {
    const wheels = scratchFolder("wheels");
    await pip(python, "wheel", "--wheel-dir", wheels, process.cwd());
    return join(wheels, ...(await readdir(wheels)));
  }),
  check("a git URL", async () => `git+file://${process.cwd()}`),
]);
