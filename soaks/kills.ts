import { mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { execa, execaSync } from "execa";
import fc from "fast-check";
import { SPOTCHECK } from "../fixtures/checkout.ts";
import { programOf } from "../fixtures/misleading/program.ts";
import { argsOn, contentsOf, PROTECTED, SYSTEMS, type System } from "../fixtures/systems/systems.ts";
import { until } from "../harness/base/clock.ts";
import { eachSettled } from "../harness/base/concurrency.ts";
import { conclude } from "./results.ts";

/** Each is a way into a folder of the user's from the working one, which is `project`. `deep/link` leads to `disk/runs`. */
const ELSEWHERE = { "../runs": "runs", "~/runs": "home/runs", "TOP/disk/runs": "disk/runs", "deep/link": "disk/runs" };
const FOLDERS = ["project/out", ...new Set(Object.values(ELSEWHERE))];
const USERS_FILES = {
  ...Object.fromEntries(
    FOLDERS.flatMap((folder) => ["partial", "old/run"].map((name) => [`${folder}/${name}`, `${name} of ${folder}`])),
  ),
  "project/out/state": "the user's checkpoint",
  "project/deep/results.csv": "0\n",
  "project/model.bin": "a model",
};
const PROGRAM = programOf({
  load: "(folder := folder.expanduser()) and read() or dict(FRESH)",
  before: "folder.mkdir(exist_ok=True)",
  save: 'publish(s); shutil.rmtree(folder / "old", ignore_errors=True)',
  after: 'open("deep/results.csv", "a").write("1\\n"); open("model.bin", "w").write("new")',
});

// A version manager's `python3` would look for itself in the home folder.
const PYTHON = execaSync("python3", ["-c", "import sys; print(sys.executable)"]).stdout;

const WAYS = (Object.keys(SYSTEMS) as System[]).flatMap((system) => [
  { system, flags: ["--checkpoint-dir=out"], into: "out" },
  { system, flags: [], into: "fresh" },
  ...(PROTECTED.includes(system) ? Object.keys(ELSEWHERE) : []).map((into) => ({ system, flags: [], into })),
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
  const env = { TMPDIR: mkdtempSync(join(tmpdir(), "soak-")), HOME: join(top, "home") };
  const write = (path: string, text: string) => {
    mkdirSync(dirname(join(top, path)), { recursive: true });
    writeFileSync(join(top, path), text);
  };
  const files = { ...USERS_FILES, "project/train.py": PROGRAM };
  for (const [path, text] of Object.entries(files)) write(path, text);
  symlinkSync(join(top, "disk/runs"), join(cwd, "deep/link"));
  const owed = Object.values(files);
  const jobsFolders = [...FOLDERS, "project/logs"];
  const other = setInterval(() => {
    const text = `save ${owed.length}`;
    try {
      write(`${jobsFolders[owed.length % jobsFolders.length]}/job-${owed.length}`, text);
      owed.push(text);
    } catch {
      // The folder was being moved, and the job knows that this save failed.
    }
  }, 20);

  const spotcheck = (...args: string[]) => {
    const [program = "", ...rest] = [...SYSTEMS[way.system], process.execPath, SPOTCHECK, ...argsOn(way.system, args)];
    return execa(program, rest, { cwd, env, reject: false });
  };
  const sweep = spotcheck("verify", ...way.flags, "--", PYTHON, "train.py", way.into.replace("TOP", top), "sound");
  await setTimeout(delayMs);
  const reaper = reaperOf(sweep.pid);
  if (reaper && killsReaper) process.kill(reaper, "SIGKILL");
  const wasRunning = sweep.kill("SIGKILL");
  await sweep;
  await until(() => !commandOf(reaper), { everyMs: 20, limitMs: 20_000 });
  await spotcheck("clean").finally(() => clearInterval(other));

  const contents = contentsOf(top);
  const found = new Set(Object.values(contents));
  const lost = owed.filter((text) => !found.has(text)).map((text) => `lost ${text}`);
  const isTheUsers = (text: string) => owed.includes(text) || text === "(folder)" || text === join(top, "disk/runs");
  // With --unprotected, a run's own saves may be kept beside the folder that was set aside.
  const added = Object.entries(contents).flatMap(([path, text]) =>
    PROTECTED.includes(way.system) && !isTheUsers(text) ? `added ${path}` : [],
  );
  for (const folder of [top, env.TMPDIR]) rmSync(folder, { recursive: true, force: true });
  const harm = [...lost, ...added].join(", ");
  return { wasRunning, loss: harm !== "" && `${way.system}, into ${way.into}, at ${delayMs} ms: ${harm}` };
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
