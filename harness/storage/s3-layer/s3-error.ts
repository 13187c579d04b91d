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

export const preconditionFailed = (): S3Error =>
  new S3Error(412, "PreconditionFailed", "At least one of the preconditions that you specified did not hold.");

export const notImplemented = (operation: string): S3Error =>
  new S3Error(501, "NotImplemented", `The private S3 that spotcheck gives each run does not support ${operation}.`);

/** The status is one that no client retries, and that none takes for a missing object. */
export const failedDependency = (code: string, message: string): S3Error => new S3Error(424, code, message);
