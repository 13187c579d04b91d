import { dirname, join } from "node:path";
import { execa } from "execa";
import { expect, test } from "spotcheck/vitest";
import { CHECKOUT } from "../fixtures/checkout.ts";
import { toolPython } from "../scripts/tools.ts";

// The interpreters that have PyTorch or JAX have no pytest, so they borrow that.
const WITH_PYTEST = "import sys; sys.path.append(sys.argv.pop(1)); import pytest; sys.exit(pytest.main())";

const OF_JAX = ["test_jax_probe.py", "test_jax_watch.py"];

test("the supervisor, the probe, the watch and the save readers pass their unit tests", async ({
  machine,
  scratch,
}) => {
  await expectToPass(
    machine.python,
    scratch,
    OF_JAX.map((file) => `--ignore=${file}`),
  );
});

test("the adapters for JAX pass their unit tests", { tags: ["long"] }, async ({ scratch }) => {
  await expectToPass(await toolPython("jax"), scratch, OF_JAX);
});

async function expectToPass(python: string, scratch: string, choice: string[]): Promise<void> {
  const found = await execa(await toolPython("pytest"), ["-c", "import pytest; print(pytest.__path__[0])"]);
  const flags = ["-q", "--tb=short", "-p", "no:cacheprovider", "--basetemp", join(scratch, "pytest"), ...choice];
  const { all, exitCode } = await execa(python, ["-B", "-c", WITH_PYTEST, dirname(found.stdout), ...flags], {
    cwd: join(CHECKOUT, "harness/python/tests"),
    env: { PYTEST_DISABLE_PLUGIN_AUTOLOAD: "1" },
    all: true,
    reject: false,
  });
  expect(exitCode, all).toBe(0);
  expect(all).toMatch(/^\d+ passed/m);
}
