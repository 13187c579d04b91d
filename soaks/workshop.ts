import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { execa } from "execa";
import { CHECKOUT, makeProject, SPOTCHECK } from "../fixtures/checkout.ts";
import { processesMentioning } from "../fixtures/processes.ts";
import { until } from "../harness/base/clock.ts";
import { scratchFolder } from "../harness/hosts/reaper.ts";

export interface RunOptions {
  env?: Record<string, string>;
  /** Goes before `node`. */
  through?: string[];
  heapMegabytes?: number;
  seconds?: number;
  onLine?(line: string): void;
}

export interface Ran {
  code: number | string;
  /** The end of what it printed. */
  output: string;
  seconds: number;
  /** The peak of spotcheck's own process. */
  megabytes: number;
}

/** One empty file that all of a user's testcontainers programs lock, and so none may remove. */
const SHARED_LOCK = /^testcontainers-node.*\.lock$/;

/** The arguments of `node` for a command of spotcheck's, or for drive.mjs. */
export const cli = (...args: string[]): string[] => [SPOTCHECK, ...args];
export const drive = (what: string, options: object = {}): string[] => ["drive.mjs", what, JSON.stringify(options)];

/** The flags of train.py. */
export const flags = (program: object): string[] =>
  Object.entries(program).map(([name, value]) => `--${name}=${value}`);
export const sweep = (program: object, ...own: string[]): string[] =>
  cli("verify", ...own, "--", "python3", "train.py", "--out={checkpoint_dir}", ...flags(program));

/** A user's project with a temporary folder of its own, whose name marks every process that is started there. */
export class Workshop {
  readonly project: string;
  readonly temporary: string;

  private constructor(readonly root: string) {
    this.project = join(root, "project");
    this.temporary = join(root, "temporary");
  }

  static async open(root = scratchFolder("soak")): Promise<Workshop> {
    const workshop = new Workshop(root);
    mkdirSync(workshop.temporary, { recursive: true });
    await makeProject(workshop.project);
    for (const into of [".", "code"])
      cpSync(join(CHECKOUT, "fixtures/adjustable"), join(workshop.project, into), { recursive: true });
    cpSync(join(import.meta.dirname, "drive.mjs"), join(workshop.project, "drive.mjs"));
    return workshop;
  }

  write(name: string, content: string | Buffer): void {
    mkdirSync(dirname(join(this.project, name)), { recursive: true });
    writeFileSync(join(this.project, name), content);
  }

  start(args: string[], { env, through = [], heapMegabytes, seconds = 600 }: RunOptions = {}) {
    const heap = heapMegabytes ? [`--max-old-space-size=${heapMegabytes}`] : [];
    const [program = "", ...rest] = [...through, process.execPath, ...heap, ...args];
    return execa(program, rest, {
      cwd: this.project,
      env: { TMPDIR: this.temporary, NO_COLOR: "1", ...env },
      ...({ detached: true, reject: false, all: true, buffer: false, stdin: "pipe" } as const),
      timeout: seconds * 1000,
      killSignal: "SIGKILL",
    });
  }

  /** Its input stays open and silent, as a terminal's does. */
  async run(args: string[], options: RunOptions = {}): Promise<Ran> {
    const peak = join(this.root, "peak");
    const probe = `import fs from "node:fs"; process.on("exit", () => fs.writeFileSync(${JSON.stringify(peak)}, String(process.resourceUsage().maxRSS)))`;
    rmSync(peak, { force: true });
    const child = this.start(["--import", `data:text/javascript,${encodeURIComponent(probe)}`, ...args], options);
    let output = "";
    child.all.on("data", (chunk) => {
      output = (output + chunk).slice(-8000);
      if (options.onLine) String(chunk).split("\n").forEach(options.onLine);
    });
    const { exitCode, signal, durationMs } = await child;
    const megabytes = existsSync(peak) ? Math.round(Number(readFileSync(peak, "utf8")) / 1024) : Number.NaN;
    return { code: exitCode ?? String(signal), output, seconds: durationMs / 1000, megabytes };
  }

  /** The processes and temporary files that remain once the reapers have had their time. */
  async leftovers(): Promise<string[]> {
    const find = () => [
      ...processesMentioning(this.temporary),
      ...readdirSync(this.temporary).filter((name) => !SHARED_LOCK.test(name)),
    ];
    await until(() => find().length === 0, { everyMs: 50, limitMs: 20_000 });
    const found = find();
    for (const name of readdirSync(this.temporary))
      rmSync(join(this.temporary, name), { recursive: true, force: true });
    return found;
  }
}
