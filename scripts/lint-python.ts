// ruff on all Python, and mypy against the libraries that the suites really use. `--write` formats instead.
import { dirname, join } from "node:path";
import { execa } from "execa";
import { pythonPackages } from "../fixtures/python-packages.ts";
import { preparePython } from "../harness/hosts/python.ts";
import { toolCache, toolPython } from "./tools.ts";

const bin = dirname(await toolPython("linters"));
const listed = await execa("git", ["ls-files", "--cached", "--others", "--exclude-standard", "*.py"]);
const files = listed.stdout.split("\n");
const write = process.argv.includes("--write");

const checks = [
  ["ruff", "format", ...(write ? [] : ["--check"]), ...files],
  ["ruff", "check", ...(write ? ["--fix"] : []), ...files],
];
if (!write) {
  // The package and the worker client's single file are both the module `spotcheck`, so they are checked apart.
  const isInPackage = (file: string) => file.startsWith("python/");
  const { executable } = await preparePython(pythonPackages, toolCache);
  const isTyped = (file: string) => !isInPackage(file) && !file.startsWith("harness/python/tests/");
  checks.push(
    ["mypy", "--python-executable", executable, ...files.filter(isTyped)],
    ["mypy", "--python-executable", await toolPython("pytest"), "--cache-dir=/dev/null", ...files.filter(isInPackage)],
  );
}
for (const [tool = "", ...args] of checks) {
  if ((await execa(join(bin, tool), args, { stdio: "inherit", reject: false })).failed) process.exitCode = 1;
}
