import { randomBytes } from "node:crypto";
import { join } from "node:path";
import { test as base, inject } from "vitest";
import type { Ground } from "../backends/ground.ts";
import { type Session, sessionOn } from "../backends/session.ts";
import { chooseHosts } from "../hosts/machine.ts";
import { scratchFolder } from "../hosts/reaper.ts";
import { removeFolder } from "../hosts/remove-folder.ts";
import { SetupError } from "../job/errors.ts";
import { overrideSettings, type SettingsInput } from "../settings/settings.ts";

export interface SpotcheckFixtures {
  /** Settings for the tests in scope: `test.override({ settings: { hosts: "process" } })`. */
  settings: SettingsInput;
  /** The interpreter that jobs use, and the kind of host that they get. */
  machine: { python: string; hosts: string };
  /** A local cloud for this test alone. */
  session: Session;
  estimator: Session["estimator"];
  upload: Session["upload"];
  /** An empty folder that is removed after the test. */
  scratch: string;
}

function groundWith(overrides: SettingsInput): Ground {
  const ground = (inject as (key: string) => Ground | undefined)("spotcheck");
  if (!ground)
    throw new SetupError(
      'spotcheck is not set up. Add `plugins: [spotcheck()]`, from "spotcheck/config", to vitest.config.ts.',
    );
  return { ...ground, settings: overrideSettings(ground.settings, overrides) };
}

export const test = base.extend<SpotcheckFixtures>({
  settings: {},
  async machine({ settings }, use) {
    const { machine, settings: merged } = groundWith(settings);
    await use({ python: machine.python.executable, hosts: chooseHosts(machine, merged.hosts).name });
  },
  async session({ settings, task }, use) {
    const ground = groundWith(settings);
    const slug = task.name.replace(/[^a-zA-Z0-9]+/g, "-").slice(0, 60);
    const evidenceDir = join(ground.settings.evidenceDir, `${slug}-${randomBytes(3).toString("hex")}`);
    const session = await sessionOn({ ...ground, settings: { ...ground.settings, evidenceDir } });
    await use(session);
    await session.close();
    if (task.result?.state !== "fail") await removeFolder(evidenceDir);
  },
  estimator: ({ session }, use) => use(session.estimator),
  upload: ({ session }, use) => use(session.upload),
  async scratch({}, use) {
    const folder = scratchFolder("test");
    await use(folder);
    await removeFolder(folder);
  },
});
