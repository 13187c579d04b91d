import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { execa } from "execa";
import fc from "fast-check";
import { SPOTCHECK } from "../fixtures/checkout.ts";
import { programOf } from "../fixtures/misleading/program.ts";
import { contentsOf, SYSTEMS } from "../fixtures/systems/systems.ts";
import { until } from "../harness/base/clock.ts";
import { eachSettled } from "../harness/base/concurrency.ts";
import { conclude } from "./results.ts";

const USERS_FILES = {
  "out/state": "the user's checkpoint",
  "out/deep/older": "an older one",
  "results.csv": "0\n",
  "model.bin": "a model",
};
const PROGRAM = programOf({
  before: "folder.mkdir(exist_ok=True)",
  // Where the folder is set aside, the rest of the working folder is not protected, and the sweep says so.
  after:
    'if not os.path.exists("out.spotcheck-saved"): open("results.csv", "a").write("1\\n"); open("model.bin", "w").write("new")',
});

const WAYS = Object.entries(SYSTEMS).flatMap(([system, through]) => [
  { name: `${system}, a fixed folder`, through, flags: ["--checkpoint-dir=out"], into: "out" },
  { name: `${system}, the working folder`, through, flags: [], into: "fresh" },
]);

/** Kills sweeps at random moments, with or without their reapers, while another process writes to the same folders. */
export default async function kills([count = "200", seed = "1"]: string[]): Promise<void> {
  const delays = fc.sample(fc.noBias(fc.integer({ min: 250, max: 2500 })), {
    numRuns: Number(count),
    seed: Number(seed),
  });
  const trials = delays.map((delayMs, index) => ({
    delayMs,
    way: WAYS[index % WAYS.length] as (typeof WAYS)[number],
    killsReaper: Math.floor(index / WAYS.length) % 2 === 1,
  }));
  const results = await eachSettled(trials, 2, killOnce);
  const hit = results.filter(({ wasRunning }) => wasRunning).length;
  conclude(
    `${trials.length} sweeps, of which ${hit} were still running when killed`,
    ...results.map(({ loss }) => loss),
  );
}

async function killOnce({
  way,
  delayMs,
  killsReaper,
}: {
  way: (typeof WAYS)[number];
  delayMs: number;
  killsReaper: boolean;
}) {
  const top = mkdtempSync(join(tmpdir(), "soak-"));
  const cwd = join(top, "project");
  const env = { TMPDIR: join(top, "tmp") };
  mkdirSync(env.TMPDIR);
  const write = (path: string, text: string) => {
    mkdirSync(dirname(join(cwd, path)), { recursive: true });
    writeFileSync(join(cwd, path), text);
  };
  for (const [path, text] of Object.entries({ ...USERS_FILES, "train.py": PROGRAM })) write(path, text);
  const owed = Object.values(USERS_FILES);
  const other = setInterval(() => {
    const text = `save ${owed.length}`;
    try {
      write(`${owed.length % 2 ? "out" : "logs"}/job-${owed.length}`, text);
      owed.push(text);
    } catch {
      // The folder was being moved, and the job knows that this save failed.
    }
  }, 20);

  const spotcheck = (...args: string[]) => {
    const [program = "", ...rest] = [...way.through, process.execPath, SPOTCHECK, ...args];
    return execa(program, rest, { cwd, env, reject: false });
  };
  const sweep = spotcheck("verify", ...way.flags, "--", "python3", "train.py", way.into, "sound");
  await setTimeout(delayMs);
  const reaper = reaperOf(sweep.pid);
  if (reaper && killsReaper) process.kill(reaper, "SIGKILL");
  const wasRunning = sweep.kill("SIGKILL");
  await sweep;
  await until(() => !commandOf(reaper), { everyMs: 20, limitMs: 20_000 });
  await spotcheck("clean").finally(() => clearInterval(other));

  const found = new Set(Object.values(contentsOf(cwd)));
  const lost = owed.filter((text) => !found.has(text));
  rmSync(top, { recursive: true, force: true });
  return { wasRunning, loss: lost.length > 0 && `${way.name}, at ${delayMs} ms: lost ${lost.join(", ")}` };
}

function readOrEmpty(path: string): string {
  try {
    return readFileSync(path, "utf8");
  } catch {
    return "";
  }
}

const commandOf = (pid: number | undefined) => readOrEmpty(`/proc/${pid}/cmdline`);

function reaperOf(pid: number | undefined): number | undefined {
  const children = readOrEmpty(`/proc/${pid}/task/${pid}/children`).split(" ").map(Number);
  return children.find((child) => commandOf(child).includes("reaper-main"));
}
