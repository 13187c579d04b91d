import { z } from "zod";
import { faultSchema } from "../model/faults.ts";
import type { EstimatorOptions } from "../model/training-job.ts";
import type { Session } from "../sagemaker/launcher/session.ts";
import type { Callback } from "./callbacks.ts";

export type WorkerJobOptions = Pick<EstimatorOptions, "image" | "role" | "instanceType" | "maxRunSeconds" | "request">;

const text = z.string().min(1);
const object = <T>() => z.custom<T>((value) => typeof value === "object" && value !== null, "expected an object");
const jsonObject = z.record(z.string(), z.json());

const checkpoints = z.strictObject({
  /** By default all are kept. */
  keep: z.int().positive().optional(),
  /** Commit the checkpoint of every n-th iteration. 0 is none. */
  frequency: z.int().nonnegative().default(1),
  /** Also commit the last iteration's checkpoint, if the frequency passed it over. */
  atEnd: z.boolean().default(true),
  bestBy: z.strictObject({ metric: text, mode: z.enum(["min", "max"]) }).optional(),
});

/** What holds for one process only, and so is never stored. */
const unstored = {
  /** Name to rows. Each worker gets an equal share, in order. */
  datasets: z.record(z.string(), z.custom<readonly unknown[]>(Array.isArray, "expected an array of rows")).default({}),
  callbacks: z.array(object<Callback>()).default([]),
  backend: z.enum(["local", "sagemaker"]).default("local"),
  /** Variables for the workers. */
  environment: z.record(z.string(), z.string()).default({}),
  /** For the `sagemaker` backend's training jobs. */
  job: object<WorkerJobOptions>().default({}),
  /** The local cloud that `s3://` and the `sagemaker` backend mean. */
  session: object<Session>().optional(),
};

const maxFailures = z.union([z.int().nonnegative(), z.literal("unlimited")]);

const run = {
  /** Generated if absent. */
  name: z
    .string()
    .regex(/^(?!\.\.?$)[^/\\\p{Cc}]{1,200}$/u, "expected a folder name of at most 200 characters, without slashes")
    .optional(),
  /** The run's folder is made in this folder, `file://` URI or `s3://` URI. */
  storagePath: text,
  numWorkers: z.int().min(1).max(64).default(1),
  checkpoints: checkpoints.prefault({}),
  /** How many failed attempts one `fit` retries. */
  maxFailures: maxFailures.default(0),
  /** An attempt fails if the workers take this long over one iteration. By default, the `timeoutSeconds` setting. */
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
  });

export const restoreSchema = z.strictObject({
  ...unstored,
  loop: loop.optional(),
  sourceDir: text.optional(),
  config: jsonObject.optional(),
  maxFailures: maxFailures.optional(),
});

export const fitSchema = z.strictObject({
  faults: z.array(faultSchema).default([]),
  signal: z.instanceof(AbortSignal).optional(),
});

export type DataParallelOptions = z.input<typeof dataParallelSchema>;
export type BoostedOptions = z.input<typeof boostedSchema>;
export type RestoreOptions = z.input<typeof restoreSchema>;
export type TrainerFitOptions = z.input<typeof fitSchema>;
export type UnstoredOptions = z.output<z.ZodObject<typeof unstored>>;
export type RunOptions = z.output<z.ZodObject<typeof run>>;

/** What a run's folder remembers of its trainer. */
export interface RunSpec extends Omit<RunOptions, "name" | "storagePath"> {
  loop: { library: "xgboost" | "lightgbm" } | { archive: string; program: string };
  /** With each secret replaced by a placeholder. */
  config: unknown;
  datasets: string[];
}
