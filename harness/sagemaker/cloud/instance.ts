import { mkdir, readFile, rename } from "node:fs/promises";
import { basename, dirname, join, posix } from "node:path";
import { InputError, undefinedIfMissing } from "../../base/errors.ts";
import type { EventBody } from "../../history/events.ts";
import { ML_ROOT, type Mount } from "../../hosts/host.ts";
import type { LineListener } from "../../hosts/lines.ts";
import { PROBE_FOLDER, probeEventsIn, probeVariables, SPARING_COLLECTOR } from "../../hosts/probe.ts";
import type { Running } from "../../hosts/process.ts";
import { CHECKPOINT_PATH, type ConfigFiles, type Tree, treeAt, writeTree } from "../contract/tree.ts";
import { JOB_APP_ID } from "./call-log.ts";
import { configFilesFor, type HostPlan } from "./cluster.ts";
import type { JobRecord } from "./job-record.ts";
import type { LaunchPlan } from "./launch-plan.ts";
import type { Platform } from "./platform.ts";

const HOLDS = "holds";
/** Where this machine sees the folder that tells the probes of an attempt's hosts where to wait. */
export const holdsIn = (attemptFolder: string): string => join(attemptFolder, "cluster", HOLDS);

const CLUSTER_DIR = "/opt/cluster";
/** The probe takes the folder above its own for spotcheck's, so that must not be `/opt`. */
const PROBE_DIR = "/opt/spotcheck-python/site";
const WARM_POOL_CACHE = "sagemaker/warmpoolcache";

interface Start {
  rendezvousPort: number;
  isRestart: boolean;
  /** Have the probe wait at the updates that `holdsIn` names. */
  isHeld: boolean;
  onLine: LineListener;
}

/** One host of one attempt: its disk, and how it is started. */
export class Instance {
  readonly tree: Tree;
  /** Where this machine sees the folder that is synced with `CheckpointConfig.S3Uri`. */
  readonly checkpoints: string;
  readonly #disk: string;
  readonly #config: ConfigFiles;
  readonly #mounts: Mount[];

  constructor(
    readonly plan: HostPlan,
    plans: HostPlan[],
    private readonly job: JobRecord,
    private readonly launch: LaunchPlan,
    private readonly folder: string,
    /** The folder in which a warm pool keeps its hosts' caches between jobs. */
    private readonly warmPool?: string,
  ) {
    this.#disk = join(folder, plan.name);
    this.tree = treeAt(join(this.#disk, "ml"));
    this.#config = configFilesFor(plan, plans, job.request, launch.kind.networkInterface);
    this.#mounts = [
      { source: join(folder, "cluster"), target: CLUSTER_DIR },
      { source: PROBE_FOLDER, target: PROBE_DIR, readOnly: true },
    ];
    for (const [name, { TrainingInputMode }] of Object.entries(this.#config.inputdataconfig)) {
      if (TrainingInputMode === "FastFile")
        this.#mounts.push({ source: this.tree.channel(name), target: treeAt(ML_ROOT).channel(name), readOnly: true });
    }

    const localPath = posix.resolve("/", this.#config.checkpointconfig?.LocalPath ?? CHECKPOINT_PATH);
    if (localPath.startsWith(`${ML_ROOT}/`)) {
      this.checkpoints = join(this.tree.base, localPath.slice(ML_ROOT.length));
    } else {
      if (!launch.kind.isolated)
        throw new InputError(
          `Plain-process hosts cannot mount ${localPath}. Keep LocalPath under ${ML_ROOT}, or install bubblewrap.`,
        );
      this.checkpoints = join(this.#disk, "checkpoints");
      this.#mounts.push({ source: this.checkpoints, target: localPath });
    }
  }

  async format(): Promise<void> {
    const folders = [join(this.#disk, "tmp"), join(this.#disk, "home"), join(this.folder, "cluster")];
    if (this.job.request.CheckpointConfig) folders.push(this.checkpoints);
    await Promise.all(folders.map((folder) => mkdir(folder, { recursive: true })));
    const { hyperparameters, checkpointconfig } = this.#config;
    await writeTree(this.tree, {
      ...this.#config,
      hyperparameters: this.#relocated(hyperparameters),
      ...(checkpointconfig && { checkpointconfig: this.#relocated(checkpointconfig) }),
    });
    if (!this.warmPool) return;
    const [kept, cache] = [join(this.warmPool, this.plan.name), join(this.tree.base, WARM_POOL_CACHE)];
    await Promise.all([kept, dirname(cache)].map((folder) => mkdir(folder, { recursive: true })));
    await rename(kept, cache);
  }

  /** Hands the cache folder back to the warm pool, before the rest of the disk is removed. */
  async keepCache(): Promise<void> {
    if (this.warmPool)
      await rename(join(this.tree.base, WARM_POOL_CACHE), join(this.warmPool, this.plan.name)).catch(
        undefinedIfMissing,
      );
  }

  /** Where this machine sees what the probe writes on this host. */
  get probeFile(): string {
    return join(this.folder, "cluster", `${this.plan.name}.probe`);
  }

  start(platform: Platform, { rendezvousPort, isRestart, isHeld, onLine }: Start): Promise<Running> {
    const { request, region, arn, name } = this.job;
    const { kind, entrypoint, args } = this.launch;
    const clusterDir = kind.isolated ? CLUSTER_DIR : join(this.folder, "cluster");
    const probe = {
      file: join(clusterDir, basename(this.probeFile)),
      folder: kind.isolated ? PROBE_DIR : PROBE_FOLDER,
      pythonPath: this.#relocated(request.Environment ?? {}).PYTHONPATH ?? kind.pythonPath,
      isRestart,
      holds: isHeld ? join(clusterDir, HOLDS) : undefined,
    };
    const env = {
      ...this.launch.env,
      AWS_SDK_UA_APP_ID: JOB_APP_ID,
      ...platform.clientEnvironment(region),
      ...this.#relocated({
        ...(this.warmPool && { SAGEMAKER_MANAGED_WARMPOOL_CACHE_DIRECTORY: `${ML_ROOT}/${WARM_POOL_CACHE}` }),
        ...request.Environment,
      }),
      ...(platform.settings.probe && { ...probeVariables(probe), ...SPARING_COLLECTOR }),
      TRAINING_JOB_NAME: name,
      TRAINING_JOB_ARN: arn,
      SPOTCHECK_RENDEZVOUS_PORT: String(rendezvousPort),
      SPOTCHECK_CLUSTER_DIR: clusterDir,
      SPOTCHECK_CLOCK_SPEED: String(platform.settings.clockSpeed),
      SPOTCHECK_FORWARD_SIGTERM: String(platform.settings.forwardSigterm),
    };
    const peers = this.#config.resourceconfig.hosts;
    return kind.start({
      name: this.plan.name,
      peers,
      disk: this.#disk,
      mounts: this.#mounts,
      entrypoint,
      args,
      env,
      onLine,
    });
  }

  /** What the probe saw on this host, once it has exited. */
  async probeEvents(attempt: number): Promise<EventBody[]> {
    return probeEventsIn(await readFile(this.probeFile, "utf8").catch(() => ""), { attempt, host: this.plan.name });
  }

  async failureText(): Promise<string> {
    return (await readFile(this.tree.failure, "utf8").catch(undefinedIfMissing)) ?? "";
  }

  /** No variable names the checkpoint folder, so jobs pass its path as a value. Where the tree moves, that must follow. */
  #relocated<Values extends Record<string, string>>(values: Values): Values {
    if (this.launch.kind.isolated) return values;
    const move = (value: string) => value.replace(/^("?)\/opt\/ml(?=[/"]|$)/, (_, quote) => quote + this.tree.base);
    return Object.fromEntries(Object.entries(values).map(([name, value]) => [name, move(value)])) as Values;
  }
}
