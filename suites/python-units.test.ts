import { dirname, join } from "node:path";
import { execa } from "execa";
import { expect, test } from "spotcheck/vitest";
import { CHECKOUT } from "../fixtures/checkout.ts";
import { toolPython } from "../scripts/tools.ts";

// The suites' interpreter has PyTorch and no pytest, so it borrows that.
const WITH_PYTEST = "import sys; sys.path.append(sys.argv.pop(1)); import pytest; sys.exit(pytest.main())";

test("the supervisor, the probe and the save readers pass their unit tests", async ({ machine, scratch }) => {
  const found = await execa(await toolPython("pytest"), ["-c", "import pytest; print(pytest.__path__[0])"]);
  const flags = ["-q", "--tb=short", "-p", "no:cacheprovider", "--basetemp", join(scratch, "pytest")];
  const { all, exitCode } = await execa(machine.python, ["-B", "-c", WITH_PYTEST, dirname(found.stdout), ...flags], {
    cwd: join(CHECKOUT, "harness/python/tests"),
    env: { PYTEST_DISABLE_PLUGIN_AUTOLOAD: "1" },
    all: true,
    reject: false,
  });
  expect(exitCode, all).toBe(0);
  expect(all).toMatch(/^\d+ passed/m);
});
