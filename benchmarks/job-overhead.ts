import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { execa } from "execa";
import { openSession } from "spotcheck";
import { type Bench, median, secondsOf } from "./measure.ts";

const RUNS = 15;

/** What the harness adds to a one-host job that does nothing, with the cloud already up. */
export async function jobOverhead({ python, scratch }: Bench): Promise<void> {
  const entryPoint = join(scratch, "nothing.py");
  await writeFile(entryPoint, "");
  for (const hosts of ["auto", "process"] as const) {
    const session = await openSession({ python, hosts, evidenceDir: scratch });
    const bare: number[] = [];
    const job: number[] = [];
    const fit: number[] = [];
    for (let run = 0; run < RUNS; run++) {
      bare.push(await secondsOf(() => execa(python, [entryPoint])));
      fit.push(
        await secondsOf(async () => {
          const { CreationTime, TrainingEndTime } = (await session.estimator({ entryPoint }).fit()).description;
          job.push((Number(TrainingEndTime) - Number(CreationTime)) / 1000);
        }),
      );
    }
    await session.close();
    const added = (samples: number[]) => `${(median(samples) - median(bare)).toFixed(2)} s`;
    console.log(
      `hosts=${hosts}: create to Completed adds ${added(job)} (target: under 1 s); a whole fit() adds ${added(fit)}`,
    );
  }
}
