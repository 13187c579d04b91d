// What goes wrong with this machine must not pass for something that a job did, or that a scenario asked for.
import { statfs } from "node:fs/promises";
import { hasCode, LIMITS, messageOf, SetupError, StorageError } from "../../base/errors.ts";
import { ApiError } from "./api-error.ts";

/** A write that fails leaves a little room, since it takes whole blocks or none. */
const LEAST_FREE_BYTES = 4 * 2 ** 20;
const S3_PATIENCE_MS = 30_000;

/** Collects the faults of the machine under one local cloud. */
export class MachineFaults {
  readonly #seen: string[] = [];

  constructor(private readonly s3Endpoint: string) {}

  /** Returns the function that gives the first fault from now on. */
  watch(): () => string | undefined {
    const from = this.#seen.length;
    return () => this.#seen[from];
  }

  /** Runs `work`. Whatever came of it, a fault meanwhile is thrown instead. */
  async during<T>(work: () => Promise<T>): Promise<T> {
    const fault = this.watch();
    return work().finally(async () => {
      if (!fault()) await this.checkS3();
      if (fault()) throw new SetupError(`This machine failed, so no job is judged. ${fault()}`);
    });
  }

  s3IsDown(error: unknown): void {
    this.#seen.push(
      `The S3 server at ${this.s3Endpoint} stopped answering: ${messageOf(error)}. See whether it was killed or ran out of memory, and try again.`,
    );
  }

  s3IsFull(): void {
    this.#seen.push(`The disk of the S3 server at ${this.s3Endpoint} is full. Free some space, and try again.`);
  }

  /** For an error of the cloud's own code. Returns what AWS would answer. */
  internal(error: unknown): ApiError {
    if (error instanceof ApiError) return error;
    // A scenario may make S3 fail, and where it does not, the gateway tells.
    if (!(error instanceof StorageError)) this.#seen.push(`The local cloud had an internal error: ${messageOf(error)}`);
    return new ApiError("InternalFailure", messageOf(error), 500);
  }

  /** Takes note if the error, or a cause of it, is a limit of this machine. */
  checkError(error: unknown): void {
    if (LIMITS.some(({ codes }) => hasCode(error, ...codes))) this.#seen.push(messageOf(error));
    else if (error instanceof Error && error.cause) this.checkError(error.cause);
  }

  /** For when a program has failed: its own error may not say why. */
  async checkDisk(folder: string): Promise<void> {
    const { bavail, bfree, bsize, blocks } = await statfs(folder);
    // Root may also use the blocks that are reserved.
    const free = (process.getuid?.() === 0 ? bfree : bavail) * bsize;
    if (blocks > 0 && free < LEAST_FREE_BYTES)
      this.#seen.push(`The disk that holds ${folder} is full. Free some space or set TMPDIR, and try again.`);
  }

  /** A server that died in the middle of a transfer may not have been called since. Any answer will do. */
  async checkS3(): Promise<void> {
    const ask = () =>
      fetch(this.s3Endpoint, { method: "HEAD", redirect: "manual", signal: AbortSignal.timeout(S3_PATIENCE_MS) });
    // The first try may take a connection that the server has just closed.
    await ask()
      .catch(ask)
      .catch((error) => this.s3IsDown(error.cause ?? error));
  }
}
