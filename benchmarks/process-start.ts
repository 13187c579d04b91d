import { pathToFileURL } from "node:url";
import { execa } from "execa";
import { compiledScript } from "../harness/base/package-files.ts";
import { median, secondsOf } from "./measure.ts";

const RUNS = 15;
const OWN_MODULE = pathToFileURL(compiledScript("hosts/process.js"));
const WITH_SPOTCHECK = `const { startChild } = await import("${OWN_MODULE}"); await (await startChild(["true"], {})).exited;`;
const WITH_EXECA = `const { execa } = await import("execa"); await execa("true");`;

/** Times a new Node process that starts one program, as the toolkit does on each host of each job, beside execa. */
export async function processStart(): Promise<void> {
  const secondsFor = (script: string) =>
    secondsOf(() => execa(process.execPath, ["--input-type=module", "-e", script]));
  const ours: number[] = [];
  const theirs: number[] = [];
  for (let run = 0; run < RUNS; run++) {
    ours.push(await secondsFor(WITH_SPOTCHECK));
    theirs.push(await secondsFor(WITH_EXECA));
  }
  const milliseconds = (samples: number[]) => `${Math.round(median(samples) * 1000)} ms`;
  const ratio = (median(theirs) / median(ours)).toFixed(1);
  console.log(`spotcheck ${milliseconds(ours)}; execa ${milliseconds(theirs)}; ${ratio} times as fast`);
}
