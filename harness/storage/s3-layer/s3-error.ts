/** A failure that the program is to see as S3's own. */
export class S3Error extends Error {
  constructor(
    readonly status: number,
    readonly code: string,
    message: string,
  ) {
    super(message);
  }
}

export const noSuchKey = (): S3Error => new S3Error(404, "NoSuchKey", "The specified key does not exist.");

export const invalidArgument = (message: string): S3Error => new S3Error(400, "InvalidArgument", message);

export const invalidRequest = (message: string): S3Error => new S3Error(400, "InvalidRequest", message);

export const badDigest = (name: string): S3Error =>
  new S3Error(400, "BadDigest", `The ${name} that you specified does not match what was received.`);

export const preconditionFailed = (): S3Error =>
  new S3Error(412, "PreconditionFailed", "At least one of the preconditions that you specified did not hold.");

export const notImplemented = (what: string): S3Error =>
  new S3Error(501, "NotImplemented", `The private S3 that spotcheck gives each run does not support ${what}.`);

/** Their listings have no order, and their folders are real, so a layer over one would not behave as it does. */
export function refuseDirectoryBucket(bucket: string): void {
  if (/--xa?-s3$/.test(bucket))
    throw notImplemented(
      `directory buckets (S3 Express One Zone), such as ${bucket}. Sweep with {checkpoint_uri} or a general purpose bucket in its place`,
    );
}

/** The status is one that no client retries, and that none takes for a missing object. */
export const failedDependency = (code: string, message: string): S3Error => new S3Error(424, code, message);
