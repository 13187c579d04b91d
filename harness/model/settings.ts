import { randomUUID } from "node:crypto";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { z } from "zod";
import { datedName } from "../base/names.ts";
import { validate } from "../base/validate.ts";

// Environment variables arrive as text, so each kind of value also accepts its spelling.
const text = z.string().trim().min(1);
const flag = z.union([z.boolean(), z.string().trim().pipe(z.stringbool())], "expected true or false");
const seconds = z.coerce.number<number>().nonnegative();
const words = z.union([z.array(text), text.transform((list) => list.split(/[\s,]+/).filter(Boolean))]);
const folder = text.transform((path) => resolve(path));
const oneOf = <const Word extends string>(...words: [Word, ...Word[]]) =>
  z.preprocess((word: Word) => String(word).trim().toLowerCase(), z.enum(words));

const pythonPackages = z.strictObject({
  conda: z.array(text).optional(),
  pip: z.array(text),
  alsoPip: z.array(text).optional(),
});
export type PythonPackages = z.infer<typeof pythonPackages>;

const schema = z.strictObject({
  /** The interpreter that jobs use, or the packages of a cached environment to build for them. */
  python: z.union([text, pythonPackages]).default("python3"),
  /** `aws` costs money, so it is only ever chosen here. */
  target: oneOf("local", "aws").default("local"),
  hosts: oneOf("auto", "container", "sandbox", "process").default("auto"),
  s3Source: oneOf("auto", "endpoint", "container", "path", "conda", "moto").default("auto"),
  s3Endpoint: z.url({ protocol: /^https?$/, error: "expected a URL such as http://127.0.0.1:9000" }).optional(),
  s3AccessKey: text.optional(),
  s3SecretKey: text.optional(),
  minioImage: text.optional(),
  region: text.optional(),
  /** The launcher tries these in order. By default, `region` alone. */
  regions: words.optional(),
  /** A job's image URI, in which `*` matches anything, to the local image that runs it. */
  images: z
    .union(
      [
        z.record(text, text),
        words.transform((pairs) => Object.fromEntries(pairs.map((pair) => pair.split("=")))).pipe(z.record(text, text)),
      ],
      "expected URI=IMAGE pairs",
    )
    .default({}),
  /** Fail a job whose image cannot be run, instead of running its program in a sandbox or process. */
  requireImage: flag.default(false),
  createRepositories: flag.default(false),
  scarceInstanceTypes: words.default(["ml.p4de.24xlarge"]),
  /** When a job of a scarce type that cannot be launched skips its test. `never` fails it, for release gates. */
  skipScarce: oneOf("first-round", "after-retries", "never").default("first-round"),
  retrySeconds: seconds.default(20 * 60),
  retryPauseSeconds: seconds.positive().default(60),
  pendingSeconds: seconds.positive().default(10 * 60),
  /** Jobs are tagged with this. */
  runId: text
    .regex(/^[\w.:/=+@ -]{1,256}$/, "expected letters, digits and _.:/=+-@ only")
    .default(() => process.env.CODEBUILD_BUILD_ID ?? randomUUID()),
  /** A job whose launcher has not been heard from for this long is one that `spotcheck clean` stops. */
  leaseSeconds: seconds.positive().default(5 * 60),
  role: text.default("SageMakerRole"),
  image: text.optional(),
  instanceType: text.default("ml.c5.xlarge"),
  timeoutSeconds: seconds.positive().default(40 * 60),
  stopGraceSeconds: seconds.default(120),
  checkpointSyncSeconds: seconds.positive().default(0.1),
  forwardSigterm: flag.default(false),
  /** Where fetched checkpoints go when `SAGEMAKER=enabled`. */
  scratchRoot: folder.prefault("/tmp/spotcheck-scratch"),
  /** The folders of a resume set. The first one names the set, and `?` marks an optional one. */
  resumeParts: words.default(["model", "optim", "scheduler", "trainer", "extra?"]),
  evidenceDir: folder.prefault(".spotcheck"),
  cacheDir: folder.prefault(() => join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "spotcheck")),
});

export type SettingsInput = z.input<typeof schema>;
export type Settings = z.output<typeof schema> & { region: string; regions: string[] };

/** `stopGraceSeconds` is `SPOTCHECK_STOP_GRACE_SECONDS`. */
function variableFor(setting: string): string {
  return `SPOTCHECK_${setting.replace(/[A-Z]/g, "_$&").toUpperCase()}`;
}

/** Defaults, overlaid by the configured values, overlaid by `SPOTCHECK_*` variables. */
export function readSettings(configured: SettingsInput = {}, env: NodeJS.ProcessEnv = process.env): Settings {
  const merged: Record<string, unknown> = { ...configured };
  for (const [name, field] of Object.entries(schema.shape)) {
    const value = env[variableFor(name)];
    if (value?.trim()) merged[name] = validate(field as z.ZodType, value, `the variable ${variableFor(name)}`);
  }
  const settings = validate(schema, merged, "these spotcheck settings");
  const region = settings.region ?? settings.regions?.[0] ?? "us-west-2";
  return { ...settings, region, regions: settings.regions?.length ? settings.regions : [region] };
}

/** Changes some settings for one session, whatever the variables say. */
export function overrideSettings(settings: Settings, overrides: SettingsInput): Settings {
  // Either of the two decides the other's default.
  const regions = overrides.region || overrides.regions ? { region: undefined, regions: undefined } : {};
  return readSettings({ ...settings, ...regions, ...overrides }, {});
}

/** The longest that a launch can take: the retries, one more round of waiting in each region, the job, and its restart on AWS. */
export function longestLaunchSeconds({
  retrySeconds,
  retryPauseSeconds,
  pendingSeconds,
  regions,
  timeoutSeconds,
}: Settings): number {
  return retrySeconds + retryPauseSeconds + pendingSeconds * regions.length + 2 * timeoutSeconds;
}

/** A new path under `evidenceDir`, which sorts by time. */
export function newEvidenceFolder({ evidenceDir }: Settings, command: string): string {
  return join(evidenceDir, datedName(command));
}
