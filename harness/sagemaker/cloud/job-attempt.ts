import { once } from "node:events";
import { messageOf } from "../../base/errors.ts";
import { miscounted, type Position } from "../../history/reader/job-progress.ts";
import { type MetricFolder, rowsGone } from "../../history/reader/rows-gone.ts";
import { freePort } from "../../hosts/ports.ts";
import { scratchFolder } from "../../hosts/reaper.ts";
import { removeFolder } from "../../hosts/remove-folder.ts";
import { type HostFault, isHostFault, type JobFault, type SpotInterruption } from "../../model/faults.ts";
import { FolderSync } from "../../storage/folder-sync.ts";
import { downloadObjects } from "../../storage/folders.ts";
import { listAll } from "../../storage/storage.ts";
import { MARKERS_EXPLAINED } from "../../storage/upload-markers.ts";
import { uploadArtifacts } from "./artifacts.ts";
import { metricFilesIn, modelLeftIn } from "./attempt-files.ts";
import { downloadChannel } from "./channels.ts";
import { planHosts, receives } from "./cluster.ts";
import type { FaultTrigger } from "./fault-trigger.ts";
import { Survivors, strikeHost } from "./host-fault.ts";
import { holdsIn, Instance } from "./instance.ts";
import type { JobRecord } from "./job-record.ts";
import { type LaunchPlan, planLaunch } from "./launch-plan.ts";
import { type LiveHost, LiveHosts } from "./live-hosts.ts";
import { LogAgent } from "./log-agent.ts";
import { warnOfClashes } from "./name-clashes.ts";
import type { Platform } from "./platform.ts";

export interface AttemptEnd {
  /** The spot instances were taken away. */
  interrupted?: boolean;
  /** The platform lost a host, which a `RetryStrategy` retries. */
  hostLost?: boolean;
  failureReason?: string;
}

type Turn =
  | { because: "finished" | "stopped" | "closing" }
  | { because: "failed"; host: LiveHost }
  | { because: "fault"; fault: JobFault; position: Position; frozen: Promise<unknown> };

const HOST_LOST = "InternalServerError: We encountered an internal error. Please try again.";

/** The job's data, permissions or network are at fault, in SageMaker's words. */
export class ClientError extends Error {}

const blamingClient = (doing: string) => (error: unknown) =>
  Promise.reject(new ClientError(`${doing} failed:${messageOf(error)}`, { cause: error }));

/** One life of a job's hosts, from fresh disks to their removal. */
export class JobAttempt {
  readonly #folder = scratchFolder("job");
  readonly #hosts = new LiveHosts();
  readonly #syncs: FolderSync[] = [];
  #instances: Instance[] = [];
  #launch?: LaunchPlan;
  #restoredMetricFiles: MetricFolder = new Map();
  /** Set once a fault has struck one host. */
  #survivors?: Survivors;
  #turn: (turn: Turn) => void = () => {};
  /** The first thing that ends normal training. */
  readonly #firstTurn = new Promise<Turn>((resolve) => {
    this.#turn = (turn) => {
      resolve(turn);
      if (turn.because !== "fault") this.trigger.rest();
    };
  });

  constructor(
    private readonly job: JobRecord,
    private readonly attempt: number,
    private readonly trigger: FaultTrigger,
    private readonly platform: Platform,
    private readonly warmPool?: string,
  ) {}

  async run(): Promise<AttemptEnd> {
    const onStop = () => this.#turn({ because: "stopped" });
    const onClose = () => {
      this.#turn({ because: "closing" });
      void this.#hosts.kill();
    };
    this.job.stopRequested.addEventListener("abort", onStop);
    this.platform.closing.addEventListener("abort", onClose);
    try {
      await this.#prepare();
      if (this.job.stopRequested.aborted) return {};
      await this.#startHosts();
      const end = await this.#finish(await this.#firstTurn);
      const ended = {
        interrupted: Boolean(end.interrupted || end.hostLost),
        instances: this.#instances,
        checkpointKeys: this.#syncs.map((sync) => sync.uploaded),
      };
      if (!this.platform.closing.aborted) {
        await warnOfClashes(this.job, ended, this.platform);
        await this.#noteFilesLeft(ended.interrupted);
      }
      for (const instance of this.#instances)
        for (const event of await instance.probeEvents(this.attempt)) this.job.note(event);
      return end;
    } finally {
      this.job.stopRequested.removeEventListener("abort", onStop);
      this.platform.closing.removeEventListener("abort", onClose);
      this.trigger.rest();
      await Promise.all([this.#hosts.kill(), ...this.#syncs.map((sync) => sync.stop())]);
      await Promise.allSettled(this.#instances.map((instance) => instance.keepCache()));
      await Promise.all([removeFolder(this.#folder), this.#launch?.kind.close?.()]);
    }
  }

  async #prepare(): Promise<void> {
    const { job, platform, attempt } = this;
    const plans = planHosts(job.request);
    const launch = await planLaunch(job.request, platform, (message) => job.warn(message));
    this.#launch = launch;
    this.#instances = plans.map((plan) => new Instance(plan, plans, job, launch, this.#folder, this.warmPool));
    await Promise.all(this.#instances.map((instance) => instance.format()));

    job.enter("Downloading");
    await job.linger(platform.scenarioPlayer.delays.downloadingSeconds);
    if (job.stopRequested.aborted) return;
    for (const channel of job.request.InputDataConfig ?? []) {
      const folders = this.#instances
        .filter(({ plan }) => receives(plan, channel))
        .map(({ tree }) => tree.channel(channel.ChannelName));
      await downloadChannel(channel, folders, platform).catch(blamingClient("Data download"));
    }
    const restoredFiles = await this.#restoreCheckpoints().catch(blamingClient("Checkpoint download"));
    const hosts = plans.map(({ name }) => name);
    job.note({ type: "attempt-started", attempt, hosts, restoredFiles, isConfined: launch.kind.isConfined });
  }

  async #noteFilesLeft(hasDied: boolean): Promise<void> {
    const { job, attempt } = this;
    const models = this.#instances.map(({ tree }) => tree.model);
    for (const event of hasDied ? await modelLeftIn(models, attempt) : []) job.note(event);
    if (this.#restoredMetricFiles.size === 0) return;
    const left = await this.#metricFiles(!hasDied);
    for (const event of rowsGone(this.#restoredMetricFiles, left, attempt)) job.note(event);
  }

  #metricFiles(isFinished = false): Promise<MetricFolder> {
    const hosts = this.#instances.map(({ checkpoints: folder }, index) => {
      return { folder, written: this.#syncs[index]?.uploaded ?? [] };
    });
    return metricFilesIn(hosts, isFinished);
  }

  async #restoreCheckpoints(): Promise<number> {
    const { job, platform, attempt } = this;
    if (!job.request.CheckpointConfig) return 0;
    const storage = await platform.storage(job.request.CheckpointConfig.S3Uri);
    const objects = await listAll(storage);
    for (const { checkpoints, plan } of this.#instances) {
      await downloadObjects(storage, objects, checkpoints);
      const sync = new FolderSync(checkpoints, storage, {
        intervalMs: platform.settings.checkpointSyncSeconds * 1000,
        mirrorDeletes: true,
        withMarkers: platform.settings.uploadMarkers,
        onBadName: ({ message }) => job.warn(message),
        onChange: (path, change, writtenAt) => {
          job.note({ type: "file-synced", attempt, host: plan.name, path, change, writtenAt });
          if (writtenAt) this.#survivors?.saved(writtenAt);
        },
      });
      this.#syncs.push(sync);
      await sync.start();
    }
    this.#restoredMetricFiles = await this.#metricFiles();
    return objects.length;
  }

  async #startHosts(): Promise<void> {
    const { job, platform, attempt } = this;
    job.enter("Training");
    const ports = new Map<unknown, number>();
    const distributesAsOne = job.request.HyperParameters?.sagemaker_distribution_instance_groups;
    const probed = { files: this.#instances.map(({ probeFile }) => probeFile), holds: holdsIn(this.#folder) };
    const isHeld = this.trigger.watch(platform.settings.probe ? probed : undefined, (fault, position) =>
      // Frozen here and now: a fast program would be many steps further by the next turn of the event loop.
      this.#turn({ because: "fault", fault, position, frozen: this.#hosts.freeze() }),
    );
    for (const instance of this.#instances) {
      const { name, group } = instance.plan;
      const rendezvous = distributesAsOne ?? group;
      ports.set(rendezvous, ports.get(rendezvous) ?? (await freePort()));
      const log = platform.logs.newStream(job.region, job.name, name);
      if (this.#launch?.notice) log.append(this.#launch.notice);
      const agent = new LogAgent(platform.clock, (event) => {
        log.append(event.message);
        job.matchMetrics(event);
      });
      const running = await instance.start(platform, {
        rendezvousPort: ports.get(rendezvous) as number,
        isRestart: attempt > 1,
        isHeld,
        onLine: (line, isFrame) => {
          agent.add(line, isFrame);
          this.trigger.read(name, line);
          this.#survivors?.printed(name, line);
        },
      });
      this.#hosts.add(name, running, (host, code, wasKilled) => {
        agent.flush();
        job.note({ type: "host-exited", attempt, host: name, code, ...(wasKilled && { wasKilled }) });
        if (code !== 0) this.#turn({ because: "failed", host });
      });
    }
    void this.#hosts.exited().then(() => this.#turn({ because: "finished" }));
    this.trigger.startTimers();
  }

  async #finish(turn: Turn): Promise<AttemptEnd> {
    if (turn.because === "stopped")
      await this.#hosts.terminate(this.platform.settings.stopGraceSeconds, this.platform.clock);
    if (turn.because !== "fault") return this.#windUp(turn.because === "failed" ? turn.host : undefined);

    const { fault, position } = turn;
    await turn.frozen;
    // A fault can fire while later hosts are still being started.
    await this.#hosts.freeze();
    this.trigger.rest();
    const fired = { type: "fault-fired", attempt: this.attempt, fault, ...position } as const;
    const warning = miscounted(fault, position);
    if (warning) this.job.warn(warning);
    if (!isHostFault(fault)) {
      this.job.note(fired);
      return this.#interrupt(fault);
    }
    const struck = (this.#hosts.all.find(({ name }) => name === fault.host) ?? this.#hosts.all.at(-1)) as LiveHost;
    this.job.note({ ...fired, host: struck.name });
    return this.#breakHost(fault, struck);
  }

  /** Ends the hosts that are left, and uploads what the job made. */
  async #windUp(failed?: LiveHost): Promise<AttemptEnd> {
    const { job, platform } = this;
    await this.#hosts.kill();
    if (platform.closing.aborted) return {};

    if (failed) await platform.machineFaults.checkDisk(this.#folder);
    const failureReason = failed && (await this.#algorithmError(failed));
    if (failureReason) await this.#warnOfMarkersRead();
    job.enter("Uploading");
    // A failed upload must not hide why the script failed.
    await this.#upload().catch(failureReason ? () => {} : blamingClient("Artifact upload"));
    await job.linger(platform.scenarioPlayer.delays.uploadingSeconds);
    return { failureReason };
  }

  async #algorithmError({ name, exited }: LiveHost): Promise<string> {
    const text = (await this.#instances.find(({ plan }) => plan.name === name)?.failureText()) ?? "";
    return `AlgorithmError: ${text.slice(0, 1024)}, exit code: ${await exited}`;
  }

  /** An empty file fails to load with an error that seldom names it. */
  async #warnOfMarkersRead(): Promise<void> {
    const [marker] = (await Promise.all(this.#syncs.map((sync) => sync.markerThatWasRead()))).filter(Boolean);
    if (marker) this.job.warn(`The program read ${marker}. ${MARKERS_EXPLAINED}`);
  }

  async #upload(): Promise<void> {
    await this.#flushCheckpoints();
    const trees = this.#instances.map(({ tree }) => tree);
    const compress = this.job.request.OutputDataConfig.CompressionType === "GZIP";
    await uploadArtifacts(trees, this.#folder, await this.platform.storage(this.job.outputUri), compress);
  }

  async #interrupt(fault: SpotInterruption): Promise<AttemptEnd> {
    if (fault.noticeSeconds !== undefined) await this.#hosts.terminate(fault.noticeSeconds, this.platform.clock);
    await this.#vanish(fault.unsynced);
    return { interrupted: true };
  }

  async #breakHost(fault: HostFault, struck: LiveHost): Promise<AttemptEnd> {
    const { job, platform } = this;
    // What the host had saved must not reach S3 later than what the others save as they end.
    await this.#flushCheckpoints().catch(() => {});
    this.#survivors = new Survivors(this.trigger.metrics);
    const dead = await strikeHost(fault, {
      struck,
      others: this.#hosts.all.filter((host) => host !== struck),
      clock: platform.clock,
      stopped: job.stopRequested.aborted ? Promise.resolve() : once(job.stopRequested, "abort"),
      survivors: this.#survivors,
      warn: (message) => job.warn(message),
    });
    if (fault.kind !== "host-failure") return this.#windUp(dead);
    await this.#vanish();
    return { hostLost: true, failureReason: HOST_LOST };
  }

  /** Hosts vanish together. One that still ran would see the others go, and could save a step made without them. */
  async #vanish(unsynced: SpotInterruption["unsynced"] = "upload"): Promise<void> {
    await this.#hosts.freeze();
    const stopped = unsynced === "lose" ? this.#syncs.map((sync) => sync.stop()) : [];
    await Promise.all([this.#hosts.kill(), ...stopped]);
    // The hosts are gone either way, and the restart gets whatever arrived.
    await this.#flushCheckpoints().catch(() => {});
  }

  async #flushCheckpoints(): Promise<void> {
    for (const sync of this.#syncs) await sync.flush();
  }
}
