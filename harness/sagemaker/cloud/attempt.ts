import { after, within } from "../../base/clock.ts";
import { messageOf } from "../../base/errors.ts";
import { LiveSteps } from "../../history/reader/live-steps.ts";
import { freePort } from "../../hosts/ports.ts";
import { asShellCode, type Running } from "../../hosts/process.ts";
import { scratchFolder } from "../../hosts/reaper.ts";
import { removeFolder } from "../../hosts/remove-folder.ts";
import type { SpotInterruption } from "../../model/faults.ts";
import { FolderSync } from "../../storage/folder-sync.ts";
import { downloadObjects } from "../../storage/folders.ts";
import { listAll } from "../../storage/storage.ts";
import { MARKERS_EXPLAINED } from "../../storage/upload-markers.ts";
import { uploadArtifacts } from "./artifacts.ts";
import { downloadChannel } from "./channels.ts";
import { planHosts, receives } from "./cluster.ts";
import { Instance } from "./instance.ts";
import type { JobRecord } from "./job-record.ts";
import { type LaunchPlan, planLaunch } from "./launch-plan.ts";
import { LogAgent } from "./log-agent.ts";
import { warnOfClashes } from "./name-clashes.ts";
import type { Platform } from "./platform.ts";

export interface Interruptions {
  /** The faults yet to fire. One that fires is taken out. */
  faults: SpotInterruption[];
  /** The user's pattern for reading steps. */
  metrics?: string;
}

export type AttemptEnd = { interrupted: true } | { interrupted: false; failureReason?: string };

type Turn =
  | { because: "finished" | "stopped" | "closing" }
  | { because: "failed"; instance: Instance; code: number }
  | { because: "fault"; fault: SpotInterruption; step?: number; frozen: Promise<unknown> };

/** The job's data, permissions or network are at fault, in SageMaker's words. */
export class ClientError extends Error {}

const blamingClient = (doing: string) => (error: unknown) =>
  Promise.reject(new ClientError(`${doing} failed:${messageOf(error)}`));

/** One life of a job's hosts, from fresh disks to their removal. */
export class Attempt {
  readonly #folder = scratchFolder("job");
  readonly #hosts: Running[] = [];
  readonly #syncs: FolderSync[] = [];
  #instances: Instance[] = [];
  #launch?: LaunchPlan;
  #cancelTimer?: () => void;
  #turned = false;
  #turn: (turn: Turn) => void = () => {};
  /** The first thing that ends normal training. */
  readonly #firstTurn = new Promise<Turn>((resolve) => {
    this.#turn = (turn) => {
      this.#turned = true;
      resolve(turn);
    };
  });

  constructor(
    private readonly job: JobRecord,
    private readonly attempt: number,
    private readonly armed: Interruptions,
    private readonly platform: Platform,
  ) {}

  async run(): Promise<AttemptEnd> {
    const onStop = () => this.#turn({ because: "stopped" });
    const onClose = () => {
      this.#turn({ because: "closing" });
      void this.#each((host) => host.kill());
    };
    this.job.stopRequested.addEventListener("abort", onStop);
    this.platform.closing.addEventListener("abort", onClose);
    try {
      await this.#prepare();
      if (this.job.stopRequested.aborted) return { interrupted: false };
      await this.#startHosts();
      const end = await this.#finish(await this.#firstTurn);
      const ended = { ...end, instances: this.#instances, checkpointKeys: this.#syncs.map((sync) => sync.uploaded) };
      if (!this.platform.closing.aborted) await warnOfClashes(this.job, ended, this.platform);
      for (const instance of this.#instances)
        for (const event of await instance.probeEvents(this.attempt)) this.job.note(event);
      return end;
    } finally {
      this.job.stopRequested.removeEventListener("abort", onStop);
      this.platform.closing.removeEventListener("abort", onClose);
      await Promise.all([this.#each((host) => host.kill()), ...this.#syncs.map((sync) => sync.stop())]);
      this.#cancelTimer?.();
      await Promise.all([removeFolder(this.#folder), this.#launch?.kind.close?.()]);
    }
  }

  async #prepare(): Promise<void> {
    const { job, platform, attempt } = this;
    const plans = planHosts(job.request);
    const launch = await planLaunch(job.request, platform);
    this.#launch = launch;
    this.#instances = plans.map((plan) => new Instance(plan, plans, job, launch, this.#folder));
    await Promise.all(this.#instances.map((instance) => instance.format()));

    job.enter("Downloading");
    for (const channel of job.request.InputDataConfig ?? []) {
      const folders = this.#instances
        .filter(({ plan }) => receives(plan, channel))
        .map(({ tree }) => tree.channel(channel.ChannelName));
      await downloadChannel(channel, folders, platform).catch(blamingClient("Data download"));
    }
    const restoredFiles = await this.#restoreCheckpoints().catch(blamingClient("Checkpoint download"));
    job.note({ type: "attempt-started", attempt, hosts: plans.map(({ name }) => name), restoredFiles });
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
        onChange: (path, change, writtenAt) =>
          job.note({ type: "file-synced", attempt, host: plan.name, path, change, writtenAt }),
      });
      this.#syncs.push(sync);
      await sync.start();
    }
    return objects.length;
  }

  async #startHosts(): Promise<void> {
    const { job, platform, attempt } = this;
    job.enter("Training");
    const ports = new Map<unknown, number>();
    const distributesAsOne = job.request.HyperParameters?.sagemaker_distribution_instance_groups;
    const exits: Promise<void>[] = [];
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
      const steps = new LiveSteps(this.armed.metrics);
      const host = await instance.start(platform, {
        rendezvousPort: ports.get(rendezvous) as number,
        isRestart: attempt > 1,
        onLine: (line, isFrame) => {
          agent.add(line, isFrame);
          this.#fireFaultsAt(line, steps);
        },
      });
      this.#hosts.push(host);
      exits.push(
        host.exited.then((status) => {
          agent.flush();
          const code = asShellCode(status);
          job.note({ type: "host-exited", attempt, host: name, code });
          if (code !== 0) this.#turn({ because: "failed", instance, code });
        }),
      );
    }
    void Promise.all(exits).then(() => this.#turn({ because: "finished" }));
    const timed = this.armed.faults.find((fault) => fault.afterSeconds !== undefined);
    if (timed) this.#cancelTimer = after(platform.clock, Number(timed.afterSeconds) * 1000, () => this.#fire(timed));
  }

  #fireFaultsAt(line: string, steps: LiveSteps): void {
    if (this.#turned || this.armed.faults.length === 0) return;
    const step = steps.add(line).at(-1)?.step ?? -1;
    const due = this.armed.faults.find((fault) => step >= (fault.afterStep ?? Infinity));
    if (due) this.#fire(due, step);
  }

  #fire(fault: SpotInterruption, step?: number): void {
    if (this.#turned) return;
    this.armed.faults.splice(this.armed.faults.indexOf(fault), 1);
    // Frozen here and now: a fast program would be many steps further by the next turn of the event loop.
    this.#turn({ because: "fault", fault, step, frozen: this.#each((host) => host.freeze()) });
  }

  async #finish(turn: Turn): Promise<AttemptEnd> {
    const { job, platform } = this;
    if (turn.because === "fault") return this.#interrupt(turn);
    if (turn.because === "stopped") await this.#terminate(platform.settings.stopGraceSeconds);
    await this.#each((host) => host.kill());
    if (platform.closing.aborted) return { interrupted: false };

    const failureReason = turn.because === "failed" ? await algorithmError(turn.instance, turn.code) : undefined;
    if (failureReason) await this.#warnOfMarkersRead();
    job.enter("Uploading");
    // A failed upload must not hide why the script failed.
    await this.#upload().catch(failureReason ? () => {} : blamingClient("Artifact upload"));
    return { interrupted: false, failureReason };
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

  async #interrupt({ fault, step, frozen }: Extract<Turn, { because: "fault" }>): Promise<AttemptEnd> {
    await frozen;
    this.job.note({ type: "fault-fired", attempt: this.attempt, fault, step });
    if (fault.noticeSeconds !== undefined) {
      await this.#terminate(fault.noticeSeconds);
      // Hosts vanish together. One that still ran would see the others go, and could save a step made without them.
      await this.#each((host) => host.freeze());
    }
    const stopped = fault.unsynced === "lose" ? this.#syncs.map((sync) => sync.stop()) : [];
    await Promise.all([this.#each((host) => host.kill()), ...stopped]);
    // The hosts are gone either way, and the restart gets whatever arrived.
    await this.#flushCheckpoints().catch(() => {});
    return { interrupted: true };
  }

  async #terminate(graceSeconds: number): Promise<void> {
    await this.#each((host) => host.signal("SIGTERM"));
    await this.#each((host) => host.thaw());
    await within(
      this.platform.clock,
      graceSeconds * 1000,
      this.#each((host) => host.exited),
    );
  }

  async #flushCheckpoints(): Promise<void> {
    for (const sync of this.#syncs) await sync.flush();
  }

  #each(action: (host: Running) => Promise<unknown>): Promise<unknown> {
    return Promise.all(this.#hosts.map(action));
  }
}

async function algorithmError(instance: Instance, code: number): Promise<string> {
  return `AlgorithmError: ${(await instance.failureText()).slice(0, 1024)}, exit code: ${code}`;
}
