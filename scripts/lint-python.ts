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
  ["ruff", "format", ...(write ? [] : ["--check"])],
  ["ruff", "check", ...(write ? ["--fix"] : [])],
];
if (!write) checks.push(["mypy", "--python-executable", (await preparePython(pythonPackages, toolCache)).executable]);
for (const [tool = "", ...args] of checks) {
  if ((await execa(join(bin, tool), [...args, ...files], { stdio: "inherit", reject: false })).failed)
    process.exitCode = 1;
}
