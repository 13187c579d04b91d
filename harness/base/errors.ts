/** The base of every error that spotcheck throws on purpose. */
export class SpotcheckError extends Error {
  constructor(message: string, options?: ErrorOptions) {
    super(message, options);
    this.name = new.target.name;
  }
}

/** An option, setting or file is wrong. The message names the cause and the remedy. */
export class InputError extends SpotcheckError {}

/** This machine lacks a part, or installing it failed. */
export class SetupError extends SpotcheckError {}

/** A store could not be read or written. A missing object is not this error. */
export class StorageError extends SpotcheckError {}

/** A fault was armed but its moment never came, so the run proves nothing. */
export class FaultNotFiredError extends SpotcheckError {}

/** Only the local cloud can make this fault. Under vitest the test is skipped with this reason. */
export class FaultUnavailableError extends SpotcheckError {}

/** A newer trainer took the run over, so this one may no longer write to it. The error of its `fit` is one too. */
export class FencedError extends SpotcheckError {
  static override [Symbol.hasInstance](error: unknown): boolean {
    const isOne = (each: unknown) => Object.prototype.isPrototypeOf.call(FencedError.prototype, Object(each));
    return isOne(error) || (error instanceof SpotcheckError && isOne(error.cause));
  }
}

/** The user's program failed by itself. To `verify` that is bad input, and to `run` a job that failed. */
export class ProgramFailedError extends InputError {}

export function messageOf(error: unknown): string {
  if (error instanceof AggregateError && !error.message) return error.errors.map(messageOf).join("; ");
  const message = error instanceof Error ? error.message : String(error);
  const limit = LIMITS.find(({ codes }) => hasCode(error, ...codes));
  return limit ? `${message}. ${limit.remedy}` : message;
}

/** The limits of a machine: the codes of their errors, what programs print for those, and what to do. */
export const LIMITS = [
  {
    codes: ["ENOSPC", "EDQUOT"],
    words: /No space left on device|Disk quota exceeded/i,
    remedy: "The disk is full: free some space, and try again.",
  },
  {
    codes: ["EMFILE", "ENFILE"],
    words: /Too many open files/i,
    remedy: "Too few files may be open: raise the limit with `ulimit -n`, or lower --jobs.",
  },
  {
    codes: ["EAGAIN"],
    words: /can't start new thread|fork: .*Resource temporarily unavailable|Cannot fork|pthread_create fail/i,
    remedy: "Too few processes may run: raise the limit with `ulimit -u` or the container's own, or lower --jobs.",
  },
  {
    codes: ["EUSERS"],
    words: /Too many users/,
    remedy: "Too few namespaces may exist: raise the user.max_*_namespaces of sysctl, or lower --jobs.",
  },
  {
    codes: ["ENOMEM"],
    words: /Cannot allocate memory/i,
    remedy: "There is too little memory: raise the limit with `ulimit -v`, or lower --jobs.",
  },
  {
    codes: ["EFBIG"],
    words: /File too large|File size limit exceeded/i,
    remedy: "Files may not grow that large: raise the limit with `ulimit -f`.",
  },
];

/** Whether a system error's `code`, or an AWS error's `name`, is one of these. */
export function hasCode(error: unknown, ...codes: string[]): boolean {
  const { code, name } = (error ?? {}) as { code?: unknown; name?: unknown };
  return codes.some((candidate) => candidate === code || candidate === name);
}

/** For `.catch`: an error with one of these codes gives `undefined`, and any other stays a failure. */
export function ignoring(...codes: string[]): (error: unknown) => undefined {
  return (error) => {
    if (!hasCode(error, ...codes)) throw error;
  };
}

/** For `.catch`: a file that is not there gives `undefined`. */
export const undefinedIfMissing = ignoring("ENOENT", "ENOTDIR");

/** What an AWS SDK error says of its request. Other errors have none. */
export function metadataOf(error: unknown): { httpStatusCode?: number; attempts?: number } | undefined {
  return (error as { $metadata?: object } | undefined)?.$metadata;
}

/** Refuses a stored file that another release wrote. */
export function requireVersion(file: string, found: unknown, wanted: number): void {
  if (found !== wanted)
    throw new InputError(`${file} has format version ${found}, and this release reads ${wanted}. Upgrade spotcheck.`);
}
