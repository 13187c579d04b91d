import { resolve } from "node:path";
import { type Fetcher, fetchPath, fetchSet } from "../checkpoints/fetch.ts";
import { Backend } from "../sagemaker/launcher/backend.ts";
import type { Session } from "../sagemaker/launcher/session.ts";

export interface FetchOptions {
  /** By default the `cacheDir` setting. With `SAGEMAKER=enabled`, the `scratchRoot` setting beats both. */
  cacheDir?: string;
  /** The local cloud that `s3://` means. */
  session?: Session;
}

/** The local path of a file or folder in S3, downloaded once for each host. A local path passes through. */
export function fetchCheckpoint(uri: string | undefined, options: FetchOptions = {}): Promise<string | undefined> {
  return fetchPath(uri, fetcherFor(options));
}

/** Fetches `run/model/it_100.pt` with `run/optim/it_100.pt` and the rest, and returns the named member's path. */
export function fetchResumeSet(
  uri: string | undefined,
  options: FetchOptions & { parts?: string[] } = {},
): Promise<string | undefined> {
  return fetchSet(uri, fetcherFor(options));
}

function fetcherFor({ cacheDir, session, parts }: FetchOptions & { parts?: string[] }): Fetcher {
  const backend = Backend.of(session);
  const onSageMaker = process.env.SAGEMAKER?.trim().toLowerCase() === "enabled";
  const cacheRoot = resolve(onSageMaker ? backend.settings.scratchRoot : cacheDir || backend.settings.cacheDir);
  return { storage: (uri) => backend.storage(uri), cacheRoot, parts: parts ?? backend.settings.resumeParts };
}
