import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import { runOnStandIn, SHAPES, type Shape, signalsIn, untilStarted, writeShape } from "../fixtures/clusters/shapes.ts";
import { pause } from "../harness/base/clock.ts";
import { conclude } from "./results.ts";

/** Submits each shape of script to the real SLURM that `sbatch` leads to, and runs it on the stand-in too. */
export default async function slurm([parent = tmpdir()]: string[]): Promise<void> {
  console.log((await execa`sbatch --version`).stdout);
  const top = mkdtempSync(join(parent, "spotcheck-slurm-"));
  const signalsOn = async (run: typeof runOnStandIn, shape: Shape) => {
    const folder = mkdtempSync(join(top, "job-"));
    await run(shape, folder);
    return signalsIn(folder);
  };
  const compare = async (shape: Shape) => {
    const [real, stoodIn] = [await signalsOn(runOnSlurm, shape), await signalsOn(runOnStandIn, shape)];
    conclude(
      `${shape.name}: ${real}`,
      !areAlike(stoodIn, real) && `The stand-in gives: ${stoodIn}`,
      !areAlike(shape.signals, real) && `CI expects: ${shape.signals}`,
    );
  };
  await Promise.all(SHAPES.map(compare)).finally(() => rmSync(top, { recursive: true }));
}

/** SLURM sends a warning and its CONT at once, so the CONT may come second, or after the warning has ended the step. */
const areAlike = (expected: string, real: string) =>
  real === expected || (expected === "CONT USR1" && ["USR1 CONT", "USR1"].includes(real));

async function runOnSlurm(shape: Shape, cwd: string): Promise<void> {
  writeShape(shape, cwd);
  const { stdout: id } = await execa({ cwd })`sbatch --parsable job.sh`;
  await untilStarted(cwd);
  if (shape.isRequeued) await execa`scontrol requeuehold ${id}`;
  const state = async () => (await execa`squeue --noheader --jobs ${id} --format %T`).stdout;
  while (/RUNNING|SIGNALING|COMPLETING/.test(await state())) await pause(1000);
  if (shape.isRequeued) await execa`scancel ${id}`;
}
