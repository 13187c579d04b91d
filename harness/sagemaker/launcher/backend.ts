import type { S3Client } from "@aws-sdk/client-s3";
import { type Clock, fastClock, systemClock } from "../../base/clock.ts";
import { InputError, SpotcheckError } from "../../base/errors.ts";
import { printProgress } from "../../base/progress.ts";
import { secretsIn } from "../../base/secrets.ts";
import { type Python, preparePython } from "../../hosts/python.ts";
import { readSettings, type Settings } from "../../model/settings.ts";
import { openStorage } from "../../storage/open-storage.ts";
import { PartBuffers } from "../../storage/part-buffers.ts";
import type { Storage } from "../../storage/storage.ts";
import type { AwsRegion } from "../aws/region.ts";
import type { ControlClient } from "../cloud/control.ts";
import type { LocalCloud } from "../cloud/local-cloud.ts";
import { nextSignal } from "./started-jobs.ts";

/** A region to run jobs in, on AWS or in the local cloud. */
export interface RegionAccess {
  aws: AwsRegion;
  /** Only the local cloud has one. */
  control?: ControlClient;
  pollMs: number;
  longestPollMs: number;
  /** How long after a job's end its last lines are waited for. */
  logLagMs: number;
}

const LOCAL_POLL_MS = 50;
/** Each poll is several calls, which this machine both makes and answers while it runs the job. */
const LONGEST_LOCAL_POLL_MS = 500;
const AWS_POLL_MS = 5000;
const AWS_LOG_LAG_MS = 30_000;

const isOnLoopback = () => /^http:\/\/(127\.|localhost)/.test(process.env.AWS_ENDPOINT_URL ?? "");

/** The clock for all that a session waits for. */
export function clockFor({ clockSpeed, target }: Settings): Clock {
  if (clockSpeed === 1) return systemClock;
  if (target === "aws" && !isOnLoopback())
    throw new InputError("AWS does not run faster. Unset clockSpeed, or point AWS_ENDPOINT_URL at `spotcheck up`.");
  return fastClock(clockSpeed);
}

/** The key under which a session holds its backend. It is not enumerable, so test runners do not print credentials. */
const BACKEND = Symbol("backend");

/**
 * Where work happens: the settings, and the way to a cloud. The AWS SDK is loaded on first use, because a local
 * trainer on `file://` storage finishes in less time than that takes.
 */
export class Backend {
  /** Texts that must reach no history. */
  readonly secrets: string[];
  readonly #regions = new Map<string, Promise<RegionAccess>>();
  readonly #partBuffers = new PartBuffers();
  readonly #closing = new AbortController();
  readonly #unfinished = new Set<Promise<unknown>>();
  #python?: Python | Promise<Python>;
  #s3?: Promise<S3Client>;

  constructor(
    readonly settings: Settings,
    readonly clock: Clock,
    readonly cloud?: LocalCloud,
    python?: Python,
  ) {
    this.#python = python;
    this.secrets = secretsIn(this.storageEnvironment());
  }

  /** The backend behind a session. Without one, the `SPOTCHECK_*` and `AWS_*` variables describe it. */
  static of(session: object | undefined): Backend {
    if (!session) return new Backend(readSettings(), systemClock);
    const backend = (session as { [BACKEND]?: Backend })[BACKEND];
    if (!backend) throw new InputError("`session` must be the session fixture, or what openSession returned.");
    return backend;
  }

  /** Makes this what `Backend.of` gives for the session. */
  attachTo(session: object): void {
    Object.defineProperty(session, BACKEND, { value: this });
  }

  async python(): Promise<Python> {
    this.#python ??= preparePython(this.settings.python, { cacheDir: this.settings.cacheDir, progress: printProgress });
    return this.#python;
  }

  storage(uri: string): Promise<Storage> {
    const client = () => {
      const connection = this.#connection(this.settings.region);
      this.#s3 ??= import("../../storage/s3-client.ts").then(({ s3Client }) => s3Client(connection));
      return this.#s3;
    };
    return openStorage(uri, client, this.#partBuffers);
  }

  inRegion(region = this.settings.region): Promise<RegionAccess> {
    const access = this.#regions.get(region) ?? this.#openRegion(region);
    this.#regions.set(region, access);
    return access;
  }

  /** The variables with which a process on this machine reaches the same S3. */
  storageEnvironment(): Record<string, string> {
    if (this.cloud) return this.cloud.clientEnvironment(this.settings.region);
    if (this.settings.target === "local") return {};
    const inherited = Object.entries(process.env).filter(([name]) => name.startsWith("AWS_") || name === "HOME");
    return { AWS_REGION: this.settings.region, ...(Object.fromEntries(inherited) as Record<string, string>) };
  }

  /** Runs work that `close` waits for. The signal aborts when it is called, and on AWS at SIGINT or SIGTERM. */
  track<T>(work: (closing: AbortSignal) => Promise<T>): Promise<T> {
    const ends = [this.#closing.signal, ...(this.settings.target === "aws" ? [nextSignal()] : [])];
    const running = work(AbortSignal.any(ends)).finally(() => this.#unfinished.delete(running));
    this.#unfinished.add(running);
    return running;
  }

  async close(): Promise<void> {
    this.#closing.abort(new SpotcheckError("The session was closed while the job ran."));
    await Promise.allSettled(this.#unfinished);
    (await this.#s3)?.destroy();
    for (const access of this.#regions.values()) (await access).aws.close();
  }

  async #openRegion(region: string): Promise<RegionAccess> {
    const connection = this.#connection(region);
    const [{ AwsRegion }, { ControlClient }] = await Promise.all([
      import("../aws/region.ts"),
      import("../cloud/control.ts"),
    ]);
    // A rehearsal polls as it would on AWS.
    const isNearby = (this.cloud || isOnLoopback()) && this.settings.clockSpeed === 1;
    const pollMs = isNearby ? LOCAL_POLL_MS : AWS_POLL_MS;
    return {
      aws: new AwsRegion(region, connection),
      control: this.cloud && new ControlClient({ ...this.cloud, region }),
      pollMs,
      // A cloud of our own fires the faults itself. Elsewhere a late poll makes a late fault.
      longestPollMs: this.cloud ? LONGEST_LOCAL_POLL_MS : pollMs,
      logLagMs: Math.max(isNearby ? LOCAL_POLL_MS : AWS_LOG_LAG_MS, this.cloud?.logLagMs ?? 0),
    };
  }

  #connection(region: string) {
    if (!this.cloud && this.settings.target === "local") {
      throw new InputError(
        "This needs S3 or SageMaker. Pass a `session` to use the local cloud, or set SPOTCHECK_TARGET=aws to use the AWS that your credentials and AWS_ENDPOINT_URL name.",
      );
    }
    return { region, endpoint: this.cloud?.endpoint, credentials: this.cloud?.credentials };
  }
}
