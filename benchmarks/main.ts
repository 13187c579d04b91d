// `npm run bench` runs them all, and `npm run bench -- NAME...` the named ones.
import { cpus } from "node:os";
import { pythonPackages } from "../fixtures/python-packages.ts";
import { preparePython } from "../harness/hosts/python.ts";
import { scratchFolder } from "../harness/hosts/reaper.ts";
import { toolCache } from "../scripts/tools.ts";
import { imageCopy } from "./image-copy.ts";
import { jobOverhead } from "./job-overhead.ts";
import type { Bench } from "./measure.ts";
import { jaxProbeCost, probeCost } from "./probe.ts";
import { processStart } from "./process-start.ts";
import { retries } from "./retries.ts";
import { sweepOf } from "./sweep.ts";
import { SWEEP_COSTS } from "./sweep-cost.ts";
import { multipart, transfer } from "./transfer.ts";
import { jaxWatchCost, watchCost } from "./watch.ts";

const BENCHMARKS: Record<string, (bench: Bench) => Promise<void>> = {
  overhead: jobOverhead,
  retries,
  transfer,
  multipart,
  start: processStart,
  probe: probeCost,
  "probe-jax": jaxProbeCost,
  watch: watchCost,
  "watch-jax": jaxWatchCost,
  image: imageCopy,
  ...SWEEP_COSTS,
  "sweep-torch": sweepOf("torch_loop.py", 6),
  "sweep-hf": sweepOf("hf_trainer.py", 20),
};

process.env.AWS_EC2_METADATA_DISABLED = "true";
const names = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(BENCHMARKS);
const { executable: python } = await preparePython(pythonPackages, toolCache);
console.log(`${cpus().length} cores of ${cpus()[0]?.model}, Node ${process.version}`);
for (const name of names) {
  const benchmark = BENCHMARKS[name];
  if (!benchmark)
    throw new Error(`There is no benchmark "${name}". Choose from: ${Object.keys(BENCHMARKS).join(", ")}.`);
  console.log(`\n== ${name}`);
  await benchmark({ python, scratch: scratchFolder(name) });
}
