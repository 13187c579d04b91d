import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { execa } from "execa";
import { shippedFile } from "../harness/base/package-files.ts";
import { toolPython } from "../scripts/tools.ts";
import { type Bench, median, peerFile } from "./measure.ts";

const RUNS = 7;

/** Left to itself, glibc returns freed tensors to the system in some runs and not in others, which alone costs up to 40%. */
export const STEADY = { MALLOC_TRIM_THRESHOLD_: String(2 ** 32), MALLOC_MMAP_THRESHOLD_: String(2 ** 25) };

/** Threads that wait for each other would count as processor time. */
export const ONE_THREAD = { OMP_NUM_THREADS: "1", XLA_FLAGS: "--xla_cpu_multi_thread_eigen=false" };

export const probeCost = ({ python, scratch }: Bench) => compare(python, "large_model.py", scratch);

export const jaxProbeCost = async ({ scratch }: Bench) =>
  compare(await toolPython("jax"), "large_jax_model.py", scratch);

/** Times the updates of a large model, with the probe following each in full and without it, by turns. */
async function compare(python: string, program: string, scratch: string): Promise<void> {
  const file = join(scratch, `${program}.jsonl`);
  const secondsWith = async (env: Record<string, string>) =>
    Number((await execa(python, [peerFile(program)], { env: { ...env, ...STEADY, ...ONE_THREAD } })).stdout);
  const plain: number[] = [];
  const probed: number[] = [];
  for (let run = 0; run < RUNS; run++) {
    plain.push(await secondsWith({}));
    probed.push(await secondsWith({ PYTHONPATH: shippedFile("python/site"), SPOTCHECK_PROBE_FILE: file }));
  }
  if (!(await readFile(file, "utf8")).includes('"step": 12')) throw new Error("The probe did not follow the run.");
  const ratio = (median(probed) / median(plain)).toFixed(2);
  const spread = (seconds: number[]) =>
    `${median(seconds).toFixed(2)} s (${Math.min(...seconds).toFixed(2)} to ${Math.max(...seconds).toFixed(2)})`;
  console.log(`plain ${spread(plain)}; probed ${spread(probed)}; ${ratio} times as long`);
}
