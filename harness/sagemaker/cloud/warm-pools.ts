import { isDeepStrictEqual } from "node:util";
import { after, type Clock } from "../../base/clock.ts";
import { scratchFolder } from "../../hosts/reaper.ts";
import { removeFolder } from "../../hosts/remove-folder.ts";
import type { JobRecord } from "./job-record.ts";

interface Pool {
  /** Holds the cache folder of each host, under the host's name. */
  folder: string;
  cancelExpiry(): void;
}

/** What must be the same for a job to be given the instances of an earlier one. */
function clusterOf({ region, request }: JobRecord) {
  const { InstanceCount, InstanceType, VolumeKmsKeyId, VolumeSizeInGB } = request.ResourceConfig;
  const { RoleArn, VpcConfig, EnableNetworkIsolation, EnableInterContainerTrafficEncryption } = request;
  const switches = [EnableNetworkIsolation, EnableInterContainerTrafficEncryption, request.EnableManagedSpotTraining];
  return [
    region,
    RoleArn,
    InstanceCount,
    InstanceType,
    VolumeKmsKeyId,
    VolumeSizeInGB,
    VpcConfig,
    switches.map(Boolean),
  ];
}

const keepAliveOf = (job: JobRecord) => job.request.ResourceConfig.KeepAlivePeriodInSeconds ?? 0;

/** The instances that jobs asked to keep. Of their disks, only the cache folder lasts. */
export class WarmPools {
  /** By the job that last ran on each. */
  readonly #available = new Map<JobRecord, Pool>();

  constructor(private readonly clock: Clock) {}

  /** The folder of a matching pool, which is the job's from now on. */
  reuse(job: JobRecord): string | undefined {
    const [earlier, pool] =
      [...this.#available].find(([each]) => isDeepStrictEqual(clusterOf(each), clusterOf(job))) ?? [];
    if (!earlier || !pool) return undefined;
    pool.cancelExpiry();
    this.#available.delete(earlier);
    earlier.warmPool = { Status: "Reused", ReusedByJob: job.name };
    job.warmPool = { Status: "InUse" };
    return pool.folder;
  }

  /** The folder of a new pool, for a job that asks for one. */
  create(job: JobRecord): string | undefined {
    if (keepAliveOf(job) === 0) return undefined;
    job.warmPool = { Status: "InUse" };
    return scratchFolder("warm-pool");
  }

  /** Takes a pool back from its job. One that the platform failed on is not kept. */
  release(job: JobRecord, folder: string, isHealthy: boolean): void {
    this.#available.set(job, { folder, cancelExpiry() {} });
    job.warmPool = { Status: "Available" };
    if (isHealthy) this.renew(job);
    else void this.#terminate(job);
  }

  /** Keeps the job's pool, if it has one to spare, for as long as its request now says. */
  renew(job: JobRecord): void {
    const pool = this.#available.get(job);
    if (!pool) return;
    pool.cancelExpiry();
    if (keepAliveOf(job) === 0) void this.#terminate(job);
    else pool.cancelExpiry = after(this.clock, keepAliveOf(job) * 1000, () => this.#terminate(job));
  }

  async close(): Promise<void> {
    await Promise.all([...this.#available.keys()].map((job) => this.#terminate(job)));
  }

  async #terminate(job: JobRecord): Promise<void> {
    const pool = this.#available.get(job) as Pool;
    pool.cancelExpiry();
    this.#available.delete(job);
    job.warmPool = { Status: "Terminated" };
    // What cannot be removed now, the reaper removes.
    await removeFolder(pool.folder).catch(() => {});
  }
}
