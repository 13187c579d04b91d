import { randomBytes } from "node:crypto";
import { basename } from "node:path";
import { type AwsClients, AwsRegion } from "../aws/region.ts";
import { uploadData } from "../aws/uploads.ts";
import { ControlClient } from "../cloud/control.ts";
import { startLocalCloud } from "../cloud/local-cloud.ts";
import { InputError, SpotcheckError } from "../job/errors.ts";
import type { EstimatorOptions } from "../job/training-job.ts";
import { systemClock } from "../settings/clock.ts";
import { readSettings, type SettingsInput } from "../settings/settings.ts";
import { downloadObjects } from "../storage/folders.ts";
import { joinUri, parseS3Uri } from "../storage/locations.ts";
import { listAll } from "../storage/storage.ts";
import { createEstimator, type Estimator, type EstimatorContext } from "./estimator.ts";
import { type Ground, prepareGround, printProgress } from "./ground.ts";

const LOCAL_POLL_MS = 50;

/** One local cloud with its own account, and the means to run jobs in it. */
export interface Session {
  region: string;
  /** Real AWS SDK clients that point at this session's cloud. */
  clients: AwsClients;
  estimator(options: EstimatorOptions): Estimator;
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
export async function openSession(settings: SettingsInput = {}): Promise<Session> {
  const { ground, stop } = await prepareGround(readSettings(settings), printProgress);
  const session = await sessionOn(ground);
  return { ...session, close: () => session.close().finally(stop) };
}

export async function sessionOn(ground: Ground): Promise<Session> {
  const { settings } = ground;
  const cloud = await startLocalCloud({ ...ground, clock: systemClock });
  const aws = new AwsRegion(settings.region, cloud);
  const closing = new AbortController();
  const unfinished = new Set<Promise<unknown>>();
  const context: EstimatorContext = {
    settings,
    venue: {
      aws,
      control: new ControlClient({ ...cloud, region: aws.name }),
      clock: systemClock,
      pollMs: LOCAL_POLL_MS,
      evidenceDir: settings.evidenceDir,
      secrets: [cloud.credentials.secretAccessKey],
    },
    track(work) {
      const running = work(closing.signal).finally(() => unfinished.delete(running));
      unfinished.add(running);
      return running;
    },
  };

  return {
    region: aws.name,
    clients: aws.clients,
    estimator: (options) => createEstimator(options, context),
    async upload(path, keyPrefix = `data/${randomBytes(4).toString("hex")}`) {
      return uploadData(
        path,
        await aws.storage(joinUri(`s3://${await aws.defaultBucket()}`, keyPrefix.replace(/^\/+/, ""))),
      );
    },
    download: (uri, folder) => download(aws, uri, folder),
    async close() {
      closing.abort(new SpotcheckError("The session was closed while the job ran."));
      await Promise.allSettled(unfinished);
      aws.close();
      await cloud.close();
    },
  };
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
