// @module-tag long

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, faults } from "spotcheck/vitest";
import { test } from "../../fixtures/programs.ts";

const trainer = readFileSync(join(import.meta.dirname, "../../fixtures/frameworks/hf_trainer.py"), "utf8");

// Each step takes long enough for the fault to land between two saves.
const launch = (prelude: string) => `
import pathlib, runpy, sys, time, torch
from torch.optim.optimizer import register_optimizer_step_post_hook
register_optimizer_step_post_hook(lambda *_: time.sleep(0.3))
sys.argv = ["hf_trainer.py", "/opt/ml/checkpoints"]
${prelude}
runpy.run_path("hf_trainer.py")`;

test("a stock Trainer job resumes like a steady one, unless its optimizer's file is removed", async ({ program }) => {
  const jobWith = (prelude: string) =>
    program({ "launch.py": launch(prelude), "hf_trainer.py": trainer }, { spot: true });
  const interrupted = { faults: [faults.spotInterruption({ afterStep: 5 })] };
  const stock = await jobWith("");
  const lossy = await jobWith('for path in pathlib.Path(sys.argv[1]).glob("*/optimizer.pt"): path.unlink()');
  const steady = await stock.fit();
  const [shaken, forgetful] = await Promise.all([stock.fit({}, interrupted), lossy.fit({}, interrupted)]);

  expect(shaken).toResumeLike(steady);
  expect(() => expect(forgetful).toResumeLike(steady)).toThrow(/^diverged: \w+ differs at epoch 0\.[45]/);
});
