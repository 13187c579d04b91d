import { closeSync, createReadStream, openSync, writeFileSync } from "node:fs";
import { rename, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { mask } from "../base/secrets.ts";
import { readLines } from "../hosts/lines.ts";
import { scratchFolder } from "../hosts/reaper.ts";
import { removeFolder } from "../hosts/remove-folder.ts";
import type { SpecJob } from "./load.ts";

interface BatchContext {
  evidenceDir: string;
  secrets: string[];
  print(line: string): void;
  /** Runs a command in the job's folder and environment, and gives its exit code. */
  run(command: string[]): Promise<number>;
}

/** Runs a job through SLURM, and leaves its script and its log, both masked, among the evidence. */
export async function asBatchJob(job: SpecJob, { evidenceDir, secrets, print, run }: BatchContext): Promise<number> {
  // Variables' values travel in the environment, so the node expands those that are not set here.
  const script = `#!/bin/sh\nset -e\n${job.line.script}\n`;
  const masked = mask(script, secrets);
  const kept = join(evidenceDir, "batch.sh");
  const log = join(evidenceDir, "slurm.log");
  const scratch = scratchFolder("batch");
  // A secret that the spec file spells out has to reach sbatch, which takes its own copy of the script.
  const submitted = masked === script ? kept : join(scratch, "batch.sh");
  try {
    await writeFile(kept, masked);
    if (submitted !== kept) await writeFile(submitted, script, { mode: 0o600 });
    await writeFile(log, "", { mode: 0o600 });
    const code = await run([
      "sbatch",
      "--wait",
      "--export=ALL",
      `--job-name=${job.name}`,
      `--chdir=${job.folder}`,
      `--output=${log.replaceAll("%", "%%")}`,
      submitted,
    ]);
    await printAndMask(log, secrets, print);
    return code;
  } finally {
    await removeFolder(scratch);
  }
}

/** The node writes the log itself, so it can only be masked afterwards. */
async function printAndMask(log: string, secrets: string[], print: (line: string) => void): Promise<void> {
  const copy = `${log}.masked`;
  const file = openSync(copy, "w");
  let failure: unknown;
  await readLines(createReadStream(log), (line) => {
    print(line);
    try {
      writeFileSync(file, `${mask(line, secrets)}\n`);
    } catch (error) {
      failure ??= error;
    }
  });
  closeSync(file);
  await rename(copy, log);
  if (failure) throw failure;
}
