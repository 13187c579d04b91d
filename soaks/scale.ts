import { rm } from "node:fs/promises";
import { join } from "node:path";
import { conclude, cost, unless } from "./results.ts";
import { drive, sweep, Workshop } from "./workshop.ts";

const job = (program: object, more = {}) => drive("resume", { program, ...more });
const trainer = (program: object, more = {}) => drive("trainer", { program, storagePath: "runs", ...more });
const twoSaves = { steps: 8, every: 4 };

/** What is counted, its usual number, and the command for any number. */
const CASES: [string, number, (size: number) => string[]][] = [
  ["steps of a job", 5000, (steps) => job({ steps, every: steps / 4 })],
  ["steps of a trainer", 200, (steps) => trainer({ steps })],
  ["steps of a sweep", 1000, (steps) => sweep({ steps, every: steps / 4 })],
  // Past 256 files, a job's checkpoints are not all read, and its resume is inconclusive.
  ["files in a job's checkpoint", 25, (files) => job({ ...twoSaves, files })],
  ["files in a trainer's checkpoint", 100, (files) => trainer({ steps: 4, files })],
  ["files in a sweep's checkpoint", 100, (files) => sweep({ ...twoSaves, files }, "--max-points=30")],
  ["MB in a job's checkpoint", 30, (size) => job({ ...twoSaves, files: 1, size: size * 1e6 })],
  ["MB in a trainer's checkpoint", 30, (size) => trainer({ steps: 4, files: 1, size: size * 1e6 })],
  ["MB in a sweep's checkpoint", 30, (size) => sweep({ ...twoSaves, files: 1, size: size * 1e6 }, "--max-points=30")],
  ["hosts of a job", 2, (instanceCount) => job({ pause: 0.05 }, { instanceCount })],
  ["workers of a trainer", 2, (numWorkers) => trainer({}, { numWorkers })],
  ["crash points of a sweep", 50, (points) => sweep({ steps: 110, every: 1 }, `--max-points=${points}`)],
];

/** Runs each at its usual size and at ten times it. Time may grow tenfold, and memory should hardly grow. */
export default async function scale([only = ""]: string[]): Promise<void> {
  const workshop = await Workshop.open();
  for (const [what, usual, commandFor] of CASES.filter(([what]) => what.includes(only))) {
    const small = await workshop.run(commandFor(usual));
    const large = await workshop.run(commandFor(10 * usual));
    const time = large.seconds / small.seconds;
    const memory = large.megabytes / small.megabytes;
    conclude(
      `${usual} ${what}: ${cost(small)}; ten times: ${cost(large)}; ratios ${time.toFixed(1)} and ${memory.toFixed(1)}`,
      ...[small, large].map((ran) => unless(ran, /PASS|The budget left|result: (pass|\d)/)),
      time > 12 && "Time grew faster than the work.",
      !(memory < 3) && "Memory grew too much.",
    );
    await rm(join(workshop.project, "runs"), { recursive: true, force: true });
  }
}
