import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { execa } from "execa";
import { shippedFile } from "../harness/base/package-files.ts";
import { type Bench, median, peerFile } from "./measure.ts";

const RUNS = 3;

/** Times the updates of a large model, with the probe following each in full and without it. */
export async function probeCost({ python, scratch }: Bench): Promise<void> {
  const file = join(scratch, "probe.jsonl");
  const secondsWith = async (env: Record<string, string>) =>
    Number((await execa(python, [peerFile("large_model.py")], { env })).stdout);
  const plain: number[] = [];
  const probed: number[] = [];
  for (let run = 0; run < RUNS; run++) {
    plain.push(await secondsWith({}));
    probed.push(await secondsWith({ PYTHONPATH: shippedFile("python/site"), SPOTCHECK_PROBE_FILE: file }));
  }
  if (!(await readFile(file, "utf8")).includes('"step": 12')) throw new Error("The probe did not follow the run.");
  const ratio = (median(probed) / median(plain)).toFixed(2);
  console.log(`plain ${median(plain).toFixed(1)} s; probed ${median(probed).toFixed(1)} s; ${ratio} times as long`);
}
