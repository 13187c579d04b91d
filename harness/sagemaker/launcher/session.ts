import { randomBytes } from "node:crypto";
import { basename } from "node:path";
import { FaultUnavailableError, InputError } from "../../base/errors.ts";
import { printProgress } from "../../base/progress.ts";
import { validate } from "../../base/validate.ts";
import { removeOldEvidence } from "../../hosts/old-evidence.ts";
import { type Scenario, scenarioSchema } from "../../model/scenario.ts";
import { readSettings, type Settings, type SettingsInput } from "../../model/settings.ts";
import type { EstimatorOptions } from "../../model/training-job.ts";
import { downloadObjects } from "../../storage/folders.ts";
import { joinUri, parseS3Uri } from "../../storage/locations.ts";
import { listAll } from "../../storage/storage.ts";
import type { AwsClients, AwsRegion } from "../aws/region.ts";
import { uploadData } from "../aws/uploads.ts";
import { startLocalCloud } from "../cloud/local-cloud.ts";
import { Backend, clockFor } from "./backend.ts";
import { createEstimator, type Estimator } from "./estimator.ts";
import { imageFor, type LaunchOptions, launch } from "./launcher.ts";
import type { Run } from "./run.ts";
import { type SharedServices, startSharedServices } from "./shared-services.ts";

/** One local cloud with its own account, and the means to run jobs in it. */
export interface Session {
  region: string;
  /** Real AWS SDK clients that point at this session's cloud. */
  clients: AwsClients;
  /** The variables that point another process's AWS clients at this session's cloud. */
  environment: Record<string, string>;
  estimator(options: EstimatorOptions): Estimator;
  /** Runs a job in the first of several regions that has room for it. */
  launch(job: EstimatorOptions, options?: LaunchOptions): Promise<Run>;
  /** The image's URI for jobs in that region. Outside its home region it is copied there first. */
  imageFor(uri: string, region: string): Promise<string>;
  clientsIn(region: string): Promise<AwsClients>;
  /** How often callers have used each IAM action in the local cloud. Jobs' own calls are left out. */
  calls(): Record<string, number>;
  /** The name of `sagemaker-<region>-<account>`, which is created if it is missing. */
  defaultBucket(): Promise<string>;
  /** Uploads a file or folder to the default bucket, by default under a new prefix, and returns its URI. */
  upload(path: string, keyPrefix?: string): Promise<string>;
  /** Downloads one object, or all under a prefix, into a folder. Returns their paths inside it. */
  download(uri: string, folder: string): Promise<string[]>;
  /** Stops the jobs that still run, and removes what the session stored. */
  close(): Promise<void>;
}

/**
 * Starts everything that jobs need, for use outside vitest.
 * @example
 * const session = await openSession();
 * await session.estimator({ entryPoint: "train.py" }).fit().finally(session.close);
 */
export async function openSession(settings: SettingsInput = {}, scenario: Scenario = {}): Promise<Session> {
  return openSessionWith(readSettings(settings), scenario);
}

export async function openSessionWith(settings: Settings, scenario: Scenario): Promise<Session> {
  await removeOldEvidence(settings);
  const { services, stop } = await startSharedServices(settings, printProgress);
  const session = await sessionOn(services, scenario).catch((error) => stop().then(() => Promise.reject(error)));
  const { close } = session;
  return Object.assign(session, { close: () => close().finally(stop) });
}

export async function sessionOn({ settings, machine, s3 }: SharedServices, given: Scenario): Promise<Session> {
  const scenario = validate(scenarioSchema, given, "this scenario");
  const clock = clockFor(settings);
  const hasRules = Object.values(scenario).some((rules) => Array.isArray(rules) && rules.length > 0);
  if (settings.target === "aws" && (hasRules || scenario.newAccount))
    throw new FaultUnavailableError("AWS cannot be asked to play a scenario.");
  // The cloud's times are set beside those of files and S3 objects, so only its waits may be faster.
  const parts = { settings, machine, scenario, clock: { now: Date.now, sleep: clock.sleep } };
  const cloud = s3 && settings.target === "local" ? await startLocalCloud({ ...parts, s3 }) : undefined;
  const backend = new Backend(settings, clock, cloud, machine.python);
  const { aws } = await backend.inRegion();
  const session: Session = {
    region: aws.name,
    clients: aws.clients,
    environment: cloud?.clientEnvironment(aws.name) ?? {},
    estimator: (options) => createEstimator(options, backend),
    launch: (job, options = {}) => launch(job, options, backend),
    imageFor: async (uri, region) => imageFor(uri, (await backend.inRegion(region)).aws, backend),
    clientsIn: async (region) => (await backend.inRegion(region)).aws.clients,
    calls: () => Object.fromEntries([...(cloud?.calls ?? [])].sort()),
    defaultBucket: aws.defaultBucket,
    async upload(path, keyPrefix = `data/${randomBytes(4).toString("hex")}`) {
      const uri = joinUri(`s3://${await aws.defaultBucket()}`, keyPrefix.replace(/^\/+/, ""));
      return uploadData(path, await aws.storage(uri));
    },
    download: (uri, folder) => download(aws, uri, folder),
    close: () => backend.close().finally(cloud?.close),
  };
  backend.attachTo(session);
  return session;
}

async function download(aws: AwsRegion, uri: string, folder: string): Promise<string[]> {
  const { bucket, key } = parseS3Uri(uri);
  const root = await aws.storage(`s3://${bucket}`);
  const single = key && !key.endsWith("/") ? await root.stat(key) : undefined;
  if (single) {
    await downloadObjects(root, [single], folder, basename);
    return [basename(key)];
  }
  const objects = await listAll(root.at(key));
  if (objects.length === 0) throw new InputError(`There is nothing at ${uri}.`);
  await downloadObjects(root.at(key), objects, folder);
  return objects.map((object) => object.key);
}
