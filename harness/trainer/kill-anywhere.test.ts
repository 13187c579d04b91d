import { readdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { execa } from "execa";
import fc from "fast-check";
import { expect } from "vitest";
import { tagAllBut } from "../../fixtures/tags.ts";
import { compiledScript } from "../base/package-files.ts";
import { test } from "../vitest/fixtures.ts";
import { canRestore, restore } from "./trainer.ts";

/** A real trainer that dies of SIGKILL just before its n-th operation on the run's folder, which is also just after the one before. */
const DOOMED_TRAINER = `
  const [killAt, options] = process.argv.slice(1).map(JSON.parse);
  const { FileStorage } = await import(${JSON.stringify(compiledScript("storage/file-storage.js"))});
  let operations = 0;
  for (const name of ["list", "stat", "read", "write", "create", "upload", "download", "delete", "deleteFolder"]) {
    const original = FileStorage.prototype[name];
    FileStorage.prototype[name] = function (...args) {
      if (this.root.startsWith(options.storagePath) && ++operations === killAt) process.kill(process.pid, "SIGKILL");
      return original.apply(this, args);
    };
  }
  const { dataParallelTrainer } = await import("spotcheck/trainer");
  const acknowledge = { onCheckpoint: ({ iteration }) => console.log(iteration) };
  await dataParallelTrainer({ ...options, callbacks: [acknowledge] }).fit();`;

const loop = fileURLToPath(new URL("../../fixtures/trainer/counting.py", import.meta.url));
const runs = fc.record({
  numWorkers: fc.integer({ min: 1, max: 3 }),
  keep: fc.integer({ min: 1, max: 2 }),
  failAt: fc.integer({ min: 2, max: 3 }),
});

for (const { cases, tags } of tagAllBut(fc.sample(runs, { seed: 3, numRuns: 2 }), (_, index) => index === 0, "soak"))
  test.for(cases)(
    "killed at any storage operation, a restore finds the last acknowledged checkpoint whole (%j)",
    { tags },
    async ({ numWorkers, keep, failAt }, { scratch, session, machine }) => {
      const options = {
        loop,
        numWorkers,
        storagePath: scratch,
        maxFailures: 1,
        checkpoints: { keep },
        config: { epochs: 3, failAt: [[failAt, 0]] },
      };
      const env = { SPOTCHECK_PYTHON: machine.python, SPOTCHECK_EVIDENCE_DIR: join(scratch, "evidence") };
      let killAt = 1;
      for (; ; killAt++) {
        const name = `run-${killAt}`;
        const uri = join(scratch, `run-${killAt}`);
        const args = [
          "--input-type=module",
          "-e",
          DOOMED_TRAINER,
          String(killAt),
          JSON.stringify({ ...options, name }),
        ];
        const doomed = await execa(process.execPath, args, { env, reject: false });
        if (doomed.exitCode === 0) break;
        expect(doomed.signal, doomed.stderr).toBe("SIGKILL");
        const acknowledged = Number(doomed.stdout.split("\n").at(-1));
        if (acknowledged === 0 && !(await canRestore(uri))) continue;

        // With no epochs to run, the fit shows what the restore found.
        const found = await (await restore(uri, { session, config: { epochs: 0 } })).fit();
        const iteration = found.checkpoint?.iteration ?? 0;
        expect([acknowledged, acknowledged + 1]).toContain(iteration);
        expect(found.checkpoints).toHaveLength(Math.min(keep, iteration));
        expect((await readdir(uri)).filter((entry) => entry.startsWith("checkpoint_"))).toHaveLength(
          found.checkpoints.length,
        );
        for (let rank = 0; iteration > 0 && rank < numWorkers; rank++) {
          expect(await readFile(new URL(`${found.checkpoint?.uri}/rank-${rank}`), "utf8")).toBe(`state ${iteration}`);
        }
      }
      expect(killAt).toBeGreaterThan(15);
    },
  );
