import { mkdtempSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { SPOTCHECK } from "../fixtures/checkout.ts";
import { toolPython } from "../scripts/tools.ts";
import { type Bench, median, peerFile } from "./measure.ts";
import { ONE_THREAD, STEADY } from "./probe.ts";

/** Two processes of one program differ by a percent or so, whatever is done to them, so several pairs are started. */
const PAIRS = 5;
const SIZES = [
  { name: "150 MB", shape: ["36", "1024"], steps: 1, turns: 5 },
  { name: "tiny", shape: ["2", "8"], steps: 200, turns: 60 },
];

export const watchCost = ({ python, scratch }: Bench) => compare(python, "torch", scratch);

export const jaxWatchCost = async ({ scratch }: Bench) => compare(await toolPython("jax"), "jax", scratch);

/** A watched and an unwatched process take turns. A save's cost includes what the step after it takes more. */
async function compare(python: string, framework: string, scratch: string): Promise<void> {
  for (const { name, shape, steps, turns } of SIZES) {
    const times = { step: [[], []], save: [[], []], after: [[], []] } as Record<string, [number[], number[]]>;
    for (let pair = 0; pair < PAIRS; pair++) {
      const folder = mkdtempSync(join(scratch, "pair-"));
      const watching = [process.execPath, SPOTCHECK, "watch", "--records", join(folder, "records"), "--"];
      const command = () => [python, peerFile("by_turns.py"), framework, ...shape, mkdtempSync(join(folder, "saves-"))];
      const both = [start(command()), start([...watching, ...command()])];
      for (const each of both) for (const warmUp of [String(4 * steps), "save", "2"]) await each.time(warmUp);
      for (let turn = 0; turn < turns; turn++)
        for (const side of turn % 2 ? [0, 1] : [1, 0])
          for (const [kind, line] of Object.entries({ step: String(steps), save: "save", after: "1" }))
            times[kind]?.[side]?.push((await both[side]?.time(line)) ?? Number.NaN);
      for (const each of both) await each.end();
      if (!readdirSync(join(folder, "records/start-0001")).some((file) => file.includes("finished")))
        throw new Error("The watch recorded no save.");
      rmSync(folder, { recursive: true });
    }
    const of = (kind: string) => {
      const [plain = [], watched = []] = times[kind] ?? [];
      return { plain: median(plain), more: median(watched.map((seconds, turn) => seconds - (plain[turn] ?? 0))) };
    };
    const [step, save, after] = [of("step"), of("save"), of("after")];
    const told = (plain: number, more: number) =>
      `${(1000 * plain).toPrecision(3)} ms and ${(1000 * more).toPrecision(2)} ms more, or ${((100 * more) / plain).toFixed(1)}%`;
    console.log(`${name}: a step ${told(step.plain / steps, step.more / steps)}`);
    console.log(`${name}: a save ${told(save.plain, save.more + after.more)}`);
  }
}

function start([program = "", ...words]: string[]) {
  const child = execa(program, words, { env: { ...STEADY, ...ONE_THREAD }, stdin: "pipe", stderr: "inherit" });
  const lines = child.iterable()[Symbol.asyncIterator]();
  return {
    async time(line: string): Promise<number> {
      child.stdin.write(`${line}\n`);
      return Number((await lines.next()).value);
    },
    async end(): Promise<void> {
      child.stdin.end();
      await lines.next();
    },
  };
}
