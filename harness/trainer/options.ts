import { z } from "zod";
import type { Json } from "../base/json.ts";
import type { Accepts } from "../base/schema-types.ts";
import { type Fault, faultSchema } from "../model/faults.ts";
import type { EstimatorOptions } from "../model/training-job.ts";
import type { Session } from "../sagemaker/launcher/session.ts";
import type { Callback } from "./callbacks.ts";

/** The estimator's options that the `sagemaker` backend's training jobs take. */
export type WorkerJobOptions = Pick<EstimatorOptions, "image" | "role" | "instanceType" | "maxRunSeconds" | "request">;

/** Which checkpoints are committed and kept. */
export interface CheckpointOptions {
  /** How many are kept. By default all. */
  keep?: number;
  /** Commit the checkpoint of every n-th iteration: 1 by default. 0 is none. */
  frequency?: number;
  /** Also commit the last iteration's checkpoint, if the frequency passed it over. True by default. */
  atEnd?: boolean;
  /** Keep the best by this score, instead of the newest. The newest one is kept as well. */
  bestBy?: CheckpointScore;
}

/** What makes one checkpoint better than another. */
export interface CheckpointScore {
  /** The name of a metric that rank 0 reports. `eval/acc` also finds `{ eval: { acc } }`. */
  metric: string;
  /** Whether its lowest or its highest value is best. */
  mode: "min" | "max";
}

/** What holds for one process only, and so is never stored. */
export interface UnstoredTrainerOptions {
  /** Name to rows. Each worker gets an equal share, in order. */
  datasets?: Record<string, readonly unknown[]>;
  /** Hooks that run in this process at each report and checkpoint. */
  callbacks?: Callback[];
  /** Workers are processes on this machine, the default, or the instances of a training job. */
  backend?: "local" | "sagemaker";
  /** Variables for the workers. */
  environment?: Record<string, string>;
  /** For the `sagemaker` backend's training jobs. */
  job?: WorkerJobOptions;
  /** The local cloud that `s3://` and the `sagemaker` backend mean. */
  session?: Session;
}

/** What every new trainer takes. */
export interface NewTrainerOptions extends UnstoredTrainerOptions {
  /** The name of the run's folder. Generated if absent. */
  name?: string;
  /** The run's folder is made in this folder, `file://` URI or `s3://` URI. */
  storagePath: string;
  /** How many workers run the loop: 1 by default, and 64 at most. */
  numWorkers?: number;
  /** The names of the datasets that every worker gets whole. */
  unsharded?: string[];
  /** A folder or URI, such as `result.checkpoint.uri`, that the loop gets until the run has a checkpoint of its own. */
  fromCheckpoint?: string;
  /** Which checkpoints are committed and kept. By default all. */
  checkpoints?: CheckpointOptions;
  /** How many failed attempts one `fit` retries: none by default. */
  maxFailures?: number | "unlimited";
  /** An attempt fails if one iteration takes this long. By default, the `timeoutSeconds` setting. */
  hangSeconds?: number;
}

/** A trainer of your own loop. */
export interface DataParallelOptions extends NewTrainerOptions {
  /** A `.py`, `.js` or `.mjs` file: a path, or with `sourceDir` a path inside that folder. */
  loop: string;
  /** A folder that is stored with the loop. Without it, only the loop's file is. */
  sourceDir?: string;
  /** What the loop gets as its config. Values that look like secrets are not stored. */
  config?: Record<string, Json>;
}

/** A trainer of boosted trees. `datasets` must have one named `train`. */
export interface BoostedOptions extends NewTrainerOptions {
  /** The field of each row that the model predicts. */
  labelColumn: string;
  /** The library's own training parameters. */
  params?: Record<string, Json>;
  /** The total number of rounds, those before a restore included: 10 by default. */
  numBoostRound?: number;
}

/** What a restored run is given again. `datasets` must have the keys that it had. */
export interface RestoreOptions extends UnstoredTrainerOptions {
  /** Replaces the stored loop. */
  loop?: string;
  /** The folder that holds the new `loop`. */
  sourceDir?: string;
  /** Replaces the stored config. A run whose config held secrets needs it. */
  config?: Record<string, Json>;
  /** Replaces the stored number of workers. Datasets are shared out anew. */
  numWorkers?: number;
  /** Replaces the stored number of failed attempts that one `fit` retries. */
  maxFailures?: number | "unlimited";
}

/** How one `fit` of a trainer is disturbed or ended. */
export interface TrainerFitOptions {
  /** Worker and S3 faults, made with `faults`. One that never fires fails the run. */
  faults?: Fault[];
  /** Aborting ends the workers. */
  signal?: AbortSignal;
}

const text = z.string().min(1);
const object = <T>() => z.custom<T>((value) => typeof value === "object" && value !== null, "expected an object");
const jsonObject = z.record(z.string(), z.json());

const checkpoints = z.strictObject({
  keep: z.int().positive().optional(),
  frequency: z.int().nonnegative().default(1),
  atEnd: z.boolean().default(true),
  bestBy: z.strictObject({ metric: text, mode: z.enum(["min", "max"]) }).optional(),
});

const unstored = {
  datasets: z.record(z.string(), z.custom<readonly unknown[]>(Array.isArray, "expected an array of rows")).default({}),
  callbacks: z.array(object<Callback>()).default([]),
  backend: z.enum(["local", "sagemaker"]).default("local"),
  environment: z.record(z.string(), z.string()).default({}),
  job: object<WorkerJobOptions>().default({}),
  session: object<Session>().optional(),
};

const maxFailures = z.union([z.int().nonnegative(), z.literal("unlimited")]);

const numWorkers = z.int().min(1).max(64);

const run = {
  name: z
    .string()
    .regex(/^(?!\.\.?$)[^/\\\p{Cc}]{1,200}$/u, "expected a folder name of at most 200 characters, without slashes")
    .optional(),
  storagePath: text,
  numWorkers: numWorkers.default(1),
  unsharded: z.array(text).optional(),
  fromCheckpoint: text.optional(),
  checkpoints: checkpoints.prefault({}),
  maxFailures: maxFailures.default(0),
  hangSeconds: z.number().positive().optional(),
};

const loop = z.string().regex(/\.(py|[cm]?js)$/, "expected the path of a .py, .js or .mjs file");

export const dataParallelSchema = z.strictObject({
  ...unstored,
  ...run,
  loop,
  sourceDir: text.optional(),
  config: jsonObject.default({}),
});

export const boostedSchema = z
  .strictObject({
    ...unstored,
    ...run,
    labelColumn: text,
    params: jsonObject.default({}),
    numBoostRound: z.int().positive().default(10),
  })
  .refine(({ datasets }) => "train" in datasets, {
    path: ["datasets"],
    message: 'a dataset named "train" is required',
  })
  .refine(({ unsharded }) => !unsharded?.includes("train"), {
    path: ["unsharded"],
    message: 'with "train" whole on every worker, each row would count several times',
  });

export const restoreSchema = z.strictObject({
  ...unstored,
  loop: loop.optional(),
  sourceDir: text.optional(),
  config: jsonObject.optional(),
  numWorkers: numWorkers.optional(),
  maxFailures: maxFailures.optional(),
});

export const fitSchema = z.strictObject({
  faults: z.array(faultSchema).default([]),
  signal: z.instanceof(AbortSignal).optional(),
});

true satisfies Accepts<typeof dataParallelSchema, DataParallelOptions>;
true satisfies Accepts<typeof boostedSchema, BoostedOptions>;
true satisfies Accepts<typeof restoreSchema, RestoreOptions>;
true satisfies Accepts<typeof fitSchema, TrainerFitOptions>;

export type UnstoredOptions = z.output<z.ZodObject<typeof unstored>>;
export type RunOptions = z.output<z.ZodObject<typeof run>>;

/** What a run's folder remembers of its trainer. */
export interface RunSpec extends Omit<RunOptions, "name" | "storagePath" | "fromCheckpoint"> {
  /** The run's own copy of `fromCheckpoint`, with each file's size. */
  firstCheckpoint?: { folder: string; files: Record<string, number> };
  loop: { library: "xgboost" | "lightgbm" } | { archive: string; program: string };
  /** With each secret replaced by a placeholder. */
  config: unknown;
  datasets: string[];
}
