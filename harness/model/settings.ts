import { randomUUID } from "node:crypto";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { z } from "zod";
import { datedName } from "../base/names.ts";
import type { Accepts } from "../base/schema-types.ts";
import { validate } from "../base/validate.ts";

/** A Python environment, which is built once and cached. */
export interface PythonPackages {
  /** Installed from conda-forge, where micromamba, mamba or conda is present. */
  conda?: string[];
  /** Installed into a virtual environment otherwise. */
  pip: string[];
  /** Added from PyPI on either route. */
  alsoPip?: string[];
}

/** Variables beat these: `stopGraceSeconds` is `SPOTCHECK_STOP_GRACE_SECONDS`. Lists and flags may be given as text. */
export interface SettingsInput {
  /** The interpreter that jobs use, `python3` by default, or the packages of an environment to build for them. */
  python?: string | PythonPackages;
  /** Where jobs run: `local` by default. `aws` costs money, so it is only ever chosen here. */
  target?: "local" | "aws";
  /** What a local job's hosts are. `auto`, the default, takes the most isolated kind that works. */
  hosts?: "auto" | "container" | "sandbox" | "process";
  /** Where the local S3 server comes from. `auto`, the default, takes the first of the others that works. */
  s3Source?: "auto" | "endpoint" | "container" | "path" | "conda" | "moto";
  /** The URL of an S3 server of your own. */
  s3Endpoint?: string;
  /** The access key for `s3Endpoint`. */
  s3AccessKey?: string;
  /** The secret key for `s3Endpoint`. */
  s3SecretKey?: string;
  /** The image for a MinIO container. There is no default. */
  minioImage?: string;
  /** The session's region. By default the first of `regions`, or `us-west-2`. */
  region?: string;
  /** The launcher tries these in order. By default, `region` alone. */
  regions?: string[] | string;
  /** A job's image URI, in which `*` matches anything, to the local image that must run it. As text: `URI=IMAGE`. */
  images?: Record<string, string> | string[] | string;
  /** Fail a job whose image is not in `images` and cannot be pulled, instead of running its program in a sandbox or process. */
  requireImage?: boolean | string;
  /** Create a missing ECR repository when an image is copied to another region. */
  createRepositories?: boolean | string;
  /** The types that `skipScarce` applies to: `ml.p4de.24xlarge` by default. */
  scarceInstanceTypes?: string[] | string;
  /** When a scarce job that cannot be launched skips its test: `first-round` by default. `never` fails it. */
  skipScarce?: "first-round" | "after-retries" | "never";
  /** How long the launcher goes round its regions: 1200 by default. */
  retrySeconds?: number;
  /** The launcher's pause between rounds: 60 by default. */
  retryPauseSeconds?: number;
  /** How long a job may wait for instances: 600 by default. */
  pendingSeconds?: number;
  /** Jobs are tagged with this. By default `CODEBUILD_BUILD_ID`, or a random one. */
  runId?: string;
  /** `spotcheck clean` stops a job whose launcher has been silent for this long: 300 by default. */
  leaseSeconds?: number;
  /** The name or ARN of the role for jobs that name none: `SageMakerRole` by default. */
  role?: string;
  /** The image for jobs that name none. By default AWS's own `pytorch-training` image in the job's region. */
  image?: string;
  /** The instance type for jobs that name none: `ml.c5.xlarge` by default. */
  instanceType?: string;
  /** How long `fit` waits for one job: 2400 by default. The test's own timeout lowers it. */
  timeoutSeconds?: number;
  /** From SIGTERM to SIGKILL when a local job is stopped: 120 by default. */
  stopGraceSeconds?: number;
  /** For a rehearsal: the waits of the launcher and the local cloud pass this many times faster. 1 by default. */
  clockSpeed?: number;
  /** The pause between passes of a local job's checkpoint sync: 0.1 by default. */
  checkpointSyncSeconds?: number;
  /** Put `.sagemaker-uploading` and `.sagemaker-uploaded` files in a local job's checkpoint folder, as AWS does. On by default. */
  uploadMarkers?: boolean | string;
  /** Pass the SIGTERM that a local host gets on to its script. */
  forwardSigterm?: boolean | string;
  /** Follow the live state of local PyTorch and JAX jobs, for `toResumeLike`. On by default. */
  probe?: boolean | string;
  /** Where fetched checkpoints go when `SAGEMAKER=enabled`: `/tmp/spotcheck-scratch` by default. */
  scratchRoot?: string;
  /** The folders of a resume set. The first one names the set, and `?` marks an optional one. */
  resumeParts?: string[] | string;
  /** Globs of what is packed with a trainer's or a sweep's code although it would be left out, such as git-ignored files. */
  packAlso?: string[] | string;
  /** Where histories go: `.spotcheck` by default. */
  evidenceDir?: string;
  /** How many folders of evidence stay there: the newest 20 by default. */
  keepEvidence?: number;
  /** A Markdown file that each vitest run or command appends its verdicts to, such as `$GITHUB_STEP_SUMMARY`. */
  summary?: string;
  /** Where tools are installed: `spotcheck` under `XDG_CACHE_HOME` or `~/.cache` by default. */
  cacheDir?: string;
}

// Environment variables arrive as text, so each kind of value also accepts its spelling.
const text = z.string().trim().min(1);
const flag = z.union([z.boolean(), z.string().trim().pipe(z.stringbool())], "expected true or false");
const seconds = z.coerce.number<number>().nonnegative();
const words = z.union([z.array(text), text.transform((list) => list.split(/[\s,]+/).filter(Boolean))]);
// The commas in `*.{csv,json}` do not end a glob.
const globs = z.union([z.array(text), text.transform((list) => list.split(/[\s,]+(?![^{]*\})/).filter(Boolean))]);
const folder = text.transform((path) => resolve(path));
const oneOf = <const Word extends string>(...words: [Word, ...Word[]]) =>
  z.preprocess((word: Word) => String(word).trim().toLowerCase(), z.enum(words));

const pythonPackages = z.strictObject({
  conda: z.array(text).optional(),
  pip: z.array(text),
  alsoPip: z.array(text).optional(),
});

const schema = z.strictObject({
  python: z.union([text, pythonPackages]).default("python3"),
  target: oneOf("local", "aws").default("local"),
  hosts: oneOf("auto", "container", "sandbox", "process").default("auto"),
  s3Source: oneOf("auto", "endpoint", "container", "path", "conda", "moto").default("auto"),
  s3Endpoint: z.url({ protocol: /^https?$/, error: "expected a URL such as http://127.0.0.1:9000" }).optional(),
  s3AccessKey: text.optional(),
  s3SecretKey: text.optional(),
  minioImage: text.optional(),
  region: text.optional(),
  regions: words.optional(),
  images: z
    .union(
      [
        z.record(text, text),
        words.transform((pairs) => Object.fromEntries(pairs.map((pair) => pair.split("=")))).pipe(z.record(text, text)),
      ],
      "expected URI=IMAGE pairs",
    )
    .default({}),
  requireImage: flag.default(false),
  createRepositories: flag.default(false),
  scarceInstanceTypes: words.default(["ml.p4de.24xlarge"]),
  skipScarce: oneOf("first-round", "after-retries", "never").default("first-round"),
  retrySeconds: seconds.default(20 * 60),
  retryPauseSeconds: seconds.positive().default(60),
  pendingSeconds: seconds.positive().default(10 * 60),
  runId: text
    .regex(/^[\w.:/=+@ -]{1,256}$/, "expected letters, digits and _.:/=+-@ only")
    .default(() => process.env.CODEBUILD_BUILD_ID ?? randomUUID()),
  leaseSeconds: seconds.positive().default(5 * 60),
  role: text.default("SageMakerRole"),
  image: text.optional(),
  instanceType: text.default("ml.c5.xlarge"),
  timeoutSeconds: seconds.positive().default(40 * 60),
  stopGraceSeconds: seconds.default(120),
  clockSpeed: z.coerce.number<number>().min(1).default(1),
  checkpointSyncSeconds: seconds.positive().default(0.1),
  uploadMarkers: flag.default(true),
  forwardSigterm: flag.default(false),
  probe: flag.default(true),
  scratchRoot: folder.prefault("/tmp/spotcheck-scratch"),
  resumeParts: words.default(["model", "optim", "scheduler", "trainer", "extra?"]),
  packAlso: globs.default([]),
  evidenceDir: folder.prefault(".spotcheck"),
  keepEvidence: z.coerce.number<number>().int().positive().default(20),
  summary: text.transform((path) => resolve(path)).optional(),
  cacheDir: folder.prefault(() => join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "spotcheck")),
});

true satisfies Accepts<typeof schema, SettingsInput>;

/** The settings with their defaults filled in. */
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
