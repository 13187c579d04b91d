import { availableParallelism } from "node:os";
import { resolve } from "node:path";
import { z } from "zod";
import { warningSignal } from "./signals.ts";

/** What to sweep, and how. Most options are also flags of `spotcheck verify`. */
export interface VerifyOptions {
  /**
   * The training command. `{checkpoint_dir}` in it becomes an empty folder, and `{checkpoint_uri}` an empty `s3://`
   * prefix. With neither, all that it writes under the working folder is its checkpoint.
   */
  command: string[];
  /** Used instead when there is a checkpoint. `{latest_checkpoint}` is the newest entry, and `{latest:GLOB}` the newest match. */
  resume?: string[];
  /** Restart with this changed command, as for a longer run. It takes the placeholders of `resume`. */
  resumeAs?: string[];
  /** For a program that always saves to one folder. Each run finds it empty, or holding only a recorded state. */
  checkpointDir?: string;
  /** The working folder. By default, this process's. */
  cwd?: string;
  /** Variables to add to this process's. */
  env?: Record<string, string>;
  /** Give it no AWS credentials, and let it read nothing from the real S3. */
  sealed?: boolean;
  /** `all` lets runs reach the real network. By default they reach only each other and the private S3. */
  network?: "none" | "all";
  /** Sweep even on a system that cannot keep runs from the real files or the network. */
  unprotected?: boolean;
  /** Run it under SageMaker's container contract, with `s3Lag` and no SIGTERM. */
  sagemaker?: boolean;
  /**
   * `kubernetes` runs the command as a pod's process 1. `slurm` sweeps the job that the command submits, and need not be given
   * if the command is `sbatch` itself.
   */
  scheduler?: "slurm" | "kubernetes";
  /** Make the checkpoint folder behave as a bucket that is mounted with Mountpoint for Amazon S3, or with Cloud Storage FUSE. */
  storage?: "mountpoint" | "gcsfuse";
  /** Under `sagemaker`: each input channel's name, and its file or folder. */
  channels?: Record<string, string>;
  /** Under `sagemaker`: `false` keeps the `.sagemaker-uploaded` files out of the checkpoint folder. */
  uploadMarkers?: boolean;
  /** How to read the output: a regular expression whose groups are the step and the metrics. */
  metrics?: string;
  /** Globs of final files to compare, in the checkpoint folder or the working one. */
  artifacts?: string[];
  /** Metrics not to compare. */
  ignore?: string[];
  /** Accept a resume that draws other random numbers or batches, and judge all the rest. It needs the probe. */
  allow?: ("random" | "data")[];
  /** The relative difference that does not count, such as `1e-4`. */
  tolerance?: number;
  /** `false` keeps the probe out of a PyTorch or JAX program. */
  probe?: boolean;
  /**
   * What to try beside a `kill` between saves: `kill-in-save`, `second-kill`, `signal`, `disk-full`, `damaged-save`,
   * `rank-dies` or `all`. By default, the first three. One text may hold several, with commas or spaces between them.
   */
  faults?: string | string[];
  /** Also try the states that a lagging file-by-file sync leaves. */
  s3Lag?: boolean;
  /** The warning signal, in any usual spelling, such as `USR1`. By default `TERM`. */
  signal?: string;
  /** What `{ranks}` in the command becomes. */
  ranks?: number;
  /** What it becomes in restarts, to test a resume at another size. */
  resumeRanks?: number;
  /** From the signal to the kill. 10 by default. */
  graceSeconds?: number;
  /** The signal must cause a save. */
  requireLastSave?: boolean;
  /** A file of accepted findings. */
  baseline?: string;
  /** Restart from every state, and infer none. */
  exhaustive?: boolean;
  /** Judge this many crash points at most. */
  maxPoints?: number;
  /** End after this long, recording and confirming included, and report what is known by then. */
  maxSeconds?: number;
  /** This machine's part of a split sweep, such as `"2/4"`. */
  shard?: string;
  /** Give the verdict of a split sweep, from the folder or `s3://` prefix that has its recording and its shards' results. */
  merge?: string;
  /** Restarts at a time. By default, one for each core. */
  jobs?: number;
  /** Never fork Python from an interpreter that has imported its libraries. */
  cold?: boolean;
  /** Sample the folder instead of tracing system calls. */
  sample?: boolean;
  /** `sagemaker` runs the restarts as training jobs. */
  on?: "local" | "sagemaker";
  /** The most training jobs that `on: "sagemaker"` may start. */
  maxJobs?: number;
}

/** How an option is written as a flag or in a spec file. */
export type Spelling = "text" | "command" | "list" | "pairs" | "switch" | "number";

export interface Declaration<Value = unknown> {
  schema: z.ZodType<unknown, Value>;
  spelling: Spelling;
  flag?: { group: string; usage: string; help: string };
}

const PROGRAM = "The program:";
const JUDGED = "What is judged:";
const BUDGET = "How much, and where:";

const text = z.string().min(1);
const words = z.array(z.string()).min(1, "give the training command after --");
const count = z.coerce.number<number>().int().positive();
const seconds = z.coerce.number<number>().positive();
const off = z.boolean().default(false);
/** A flag or a spec file may also give several names in one text. */
const namesIn = (lists: string[]) => lists.flatMap((list) => list.toLowerCase().split(/[\s,]+/)).filter(Boolean);
const faultNames = z
  .union([z.string(), z.array(z.string())], "expected names of faults, such as kill,signal")
  .transform((given) => namesIn([given].flat()))
  // A spec file that names none gives an empty list.
  .transform((names) => (names.length > 0 ? names : ["kill-in-save", "second-kill", "signal"]));
export const allowedParts = z
  .array(z.string() as z.ZodType<string, "random" | "data">)
  .transform(namesIn)
  .pipe(z.array(z.enum(["random", "data"])));
const channelName = z.string().regex(/^(?!\.\.?$)[\w.-]{1,64}$/);
const shard = z.string().regex(/^[1-9]\d*\/[1-9]\d*$/, "expected INDEX/COUNT, such as 1/4");

function option<Schema extends z.ZodType>(
  schema: Schema,
  spelling: Spelling,
  group: string,
  usage: string,
  help: string,
) {
  return { schema, spelling, flag: { group, usage, help } };
}

/** The one declaration from which validation, the flags, their help and the spec file's fields are made. */
export const VERIFY_OPTIONS = {
  command: { schema: words, spelling: "command" },
  cwd: { schema: text.default(".").transform((path) => resolve(path)), spelling: "text" },
  env: { schema: z.record(z.string(), z.string()).default({}), spelling: "pairs" },
  resume: option(
    words.optional(),
    "command",
    PROGRAM,
    "--resume <command>",
    "how to resume, with {latest_checkpoint} or {latest:GLOB} for the newest checkpoint",
  ),
  resumeAs: option(
    words.optional(),
    "command",
    JUDGED,
    "--resume-as <command>",
    "restart with this changed command, such as a longer run; it takes the placeholders of --resume",
  ),
  checkpointDir: option(
    text.optional(),
    "text",
    PROGRAM,
    "--checkpoint-dir <folder>",
    "the folder that it always saves to; each run finds it empty",
  ),
  sealed: option(off, "switch", PROGRAM, "--sealed", "give it no AWS credentials, and no reads from the real S3"),
  network: option(
    z.enum(["none", "all"]).default("none"),
    "text",
    PROGRAM,
    "--network <reach>",
    "all lets runs reach the real network (default: none)",
  ),
  unprotected: option(
    off,
    "switch",
    PROGRAM,
    "--unprotected",
    "sweep even where runs cannot be kept from your real files or the network",
  ),
  sagemaker: option(
    off,
    "switch",
    PROGRAM,
    "--sagemaker",
    "run it under SageMaker's container contract, with --s3-lag and no SIGTERM",
  ),
  scheduler: option(
    z.enum(["slurm", "kubernetes"]).optional(),
    "text",
    PROGRAM,
    "--scheduler <name>",
    "kubernetes runs it as a pod's process 1; slurm sweeps the job that it submits",
  ),
  storage: option(
    z.enum(["mountpoint", "gcsfuse"]).optional(),
    "text",
    PROGRAM,
    "--storage <mount>",
    "mountpoint or gcsfuse: the checkpoint folder behaves as that mounted bucket",
  ),
  channels: option(
    z.record(channelName, text).default({}),
    "pairs",
    PROGRAM,
    "--channel <NAME=PATH>",
    "an input channel for --sagemaker",
  ),
  uploadMarkers: option(
    z.boolean().default(true),
    "switch",
    PROGRAM,
    "--no-upload-markers",
    "under --sagemaker, put no .sagemaker-uploaded files in the checkpoint folder",
  ),
  metrics: option(
    text.optional(),
    "text",
    JUDGED,
    "--metrics <regex>",
    "how to read its output, as in 'it (?<step>\\d+) L (?<loss>\\S+)'",
  ),
  artifacts: option(z.array(text).default([]), "list", JUDGED, "--artifact <glob>", "final files to compare"),
  ignore: option(z.array(text).default([]), "list", JUDGED, "--ignore <name>", "a metric not to compare"),
  allow: option(
    allowedParts.default([]),
    "list",
    JUDGED,
    "--allow <parts>",
    "random, data or both: accept a resume that draws other ones, and judge the rest",
  ),
  tolerance: option(
    z.coerce.number<number>().nonnegative().lt(1).default(0),
    "number",
    JUDGED,
    "--tolerance <number>",
    "the relative difference that does not count",
  ),
  probe: option(
    z.boolean().default(true),
    "switch",
    JUDGED,
    "--no-probe",
    "do not follow a PyTorch or JAX program's live state",
  ),
  faults: option(
    faultNames.prefault([]),
    "list",
    JUDGED,
    "--faults <list>",
    "what to try beside a kill: kill-in-save, second-kill, signal, disk-full, damaged-save, rank-dies or all (default: the first three)",
  ),
  s3Lag: option(off, "switch", JUDGED, "--s3-lag", "also try the states that a lagging file-by-file sync leaves"),
  signal: option(
    warningSignal.prefault("TERM"),
    "text",
    JUDGED,
    "--signal <name>",
    "the warning signal, such as USR1; a batch script names its own (default: TERM)",
  ),
  ranks: option(count.optional(), "number", PROGRAM, "--ranks <count>", "what {ranks} in the command becomes"),
  resumeRanks: option(
    count.optional(),
    "number",
    JUDGED,
    "--resume-ranks <count>",
    "restart with this many ranks instead",
  ),
  graceSeconds: option(
    seconds.default(10),
    "number",
    JUDGED,
    "--grace <seconds>",
    "from the signal to the kill (default: 10)",
  ),
  requireLastSave: option(off, "switch", JUDGED, "--require-last-save", "the signal must cause a save"),
  baseline: option(text.optional(), "text", JUDGED, "--baseline <file>", "accept the findings listed there"),
  exhaustive: option(off, "switch", BUDGET, "--exhaustive", "restart from every state, and infer none"),
  maxPoints: option(count.optional(), "number", BUDGET, "--max-points <count>", "judge this many crash points at most"),
  maxSeconds: option(
    seconds.optional(),
    "number",
    BUDGET,
    "--max-seconds <seconds>",
    "end after this long, and report what is known by then",
  ),
  shard: option(shard.default("1/1"), "text", BUDGET, "--shard <index/count>", "this machine's part of a split sweep"),
  merge: option(
    text.optional(),
    "text",
    BUDGET,
    "--merge <place>",
    "give the one verdict of the shards that ran on the recording there",
  ),
  jobs: option(
    count.default(() => availableParallelism()),
    "number",
    BUDGET,
    "--jobs <count>",
    "restarts at a time (default: one for each core)",
  ),
  cold: option(off, "switch", BUDGET, "--cold", "never fork Python warm"),
  sample: option(off, "switch", BUDGET, "--sample", "sample the folder instead of tracing system calls"),
  on: option(
    z.enum(["local", "sagemaker"]).default("local"),
    "text",
    BUDGET,
    "--on <where>",
    "local, or sagemaker to run the restarts as training jobs",
  ),
  maxJobs: option(
    count.min(4).optional(),
    "number",
    BUDGET,
    "--max-jobs <count>",
    "the most training jobs that --on sagemaker may start",
  ),
} satisfies { [Name in keyof Required<VerifyOptions>]: Declaration<VerifyOptions[Name]> };

type Shape = { [Name in keyof typeof VERIFY_OPTIONS]: (typeof VERIFY_OPTIONS)[Name]["schema"] };

export const declaredOptions = Object.entries(VERIFY_OPTIONS) as [keyof VerifyOptions, Declaration][];

export const verifyOptionsSchema = z.strictObject(
  Object.fromEntries(declaredOptions.map(([name, { schema }]) => [name, schema])) as Shape,
);

/** The options with their defaults filled in. */
export type SweepOptions = z.output<typeof verifyOptionsSchema>;
