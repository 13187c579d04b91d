import { dirname, join } from "node:path";
import { execa } from "execa";
import { runTool } from "../harness/hosts/process.ts";
import { toolPython } from "../scripts/tools.ts";
import { type Bench, median, OFFLINE, peerFile, secondsOf } from "./measure.ts";

const loop = join(import.meta.dirname, "../fixtures/trainer/counting.py");
const config = {
  epochs: 10,
  failAt: [
    [3, 0],
    [6, 2],
  ],
};
const OWN = `
  const { dataParallelTrainer } = await import("spotcheck/trainer");
  console.log("count=" + (await dataParallelTrainer(JSON.parse(process.argv[1])).fit()).metrics.count);`;

/** Two workers fail twice and reach iteration 10, under spotcheck and under both of Ray Train's APIs. Whole processes are timed. */
export async function retries({ scratch }: Bench): Promise<void> {
  const python = await toolPython("ray");
  const time = (command: string[], env: object) =>
    secondsOf(async () => {
      const output = await runTool([...OFFLINE, ...command], { env: { ...process.env, ...env } });
      if (!output.includes("count=10")) throw new Error(`${command[0]} did not reach iteration 10:\n${output}`);
    });

  const own = [
    process.execPath,
    "--input-type=module",
    "-e",
    OWN,
    JSON.stringify({ loop, config, numWorkers: 2, maxFailures: 2, storagePath: scratch }),
  ];
  const samples: number[] = [];
  for (let run = 0; run < 5; run++)
    samples.push(await time(own, { SPOTCHECK_PYTHON: python, SPOTCHECK_EVIDENCE_DIR: scratch }));
  console.log(`spotcheck: ${median(samples).toFixed(2)} s`);

  const version = (await execa(python, ["-c", "import ray; print(ray.__version__)"])).stdout;
  for (const api of [1, 2]) {
    const env = {
      RAY_TRAIN_V2_ENABLED: String(api - 1),
      RAY_USAGE_STATS_ENABLED: "0",
      RAY_TMPDIR: dirname(scratch),
      HOME: scratch,
    };
    const seconds = await time([python, peerFile("ray_retries.py"), loop, scratch, JSON.stringify(config)], env);
    console.log(
      `Ray ${version}, Train API ${api}: ${seconds.toFixed(1)} s; spotcheck is ${(seconds / median(samples)).toFixed(1)} times as fast (target: 10)`,
    );
  }
}
