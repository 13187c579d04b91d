// What a fault of one host does to it, and how long the platform then leaves the others alone.
import { type Clock, within } from "../../base/clock.ts";
import { listed } from "../../base/wording.ts";
import { JobProgress } from "../../history/reader/job-progress.ts";
import type { HostFault } from "../../model/faults.ts";
import type { LiveHost } from "./live-hosts.ts";

const WAIT_SECONDS = 30;

/** Watches whether the hosts that are left save, and then train on. */
export class Survivors {
  /** Settles when a host prints a step, after a file that was written since the fault has been synced. */
  readonly trainedOn: Promise<void>;
  readonly #since = Date.now();
  readonly #progress: JobProgress;
  #hasSaved = false;
  #settle = () => {};

  constructor(metrics?: string) {
    this.#progress = new JobProgress(metrics);
    this.trainedOn = new Promise((resolve) => {
      this.#settle = resolve;
    });
  }

  printed(host: string, line: string): void {
    if (this.#progress.read(host, line).length > 0 && this.#hasSaved) this.#settle();
  }

  saved(writtenAt: number): void {
    this.#hasSaved ||= writtenAt >= this.#since;
  }
}

export interface StruckJob {
  /** All are frozen. */
  struck: LiveHost;
  others: LiveHost[];
  clock: Clock;
  /** Settles when the job is stopped, or the cloud closes. */
  stopped: Promise<unknown>;
  survivors: Survivors;
  warn(message: string): void;
}

/** Returns once the platform would end the attempt, with the host whose death made it do so. A hang may leave none. */
export async function strikeHost(fault: HostFault, job: StruckJob): Promise<LiveHost | undefined> {
  const { struck, others, clock, stopped } = job;
  if (fault.kind !== "host-hang") {
    await (struck.running.crash ?? struck.running.kill)();
    await struck.exited;
  }
  await Promise.all(others.map(({ running }) => running.thaw()));

  const dead =
    fault.kind === "host-hang" ? await Promise.race([firstToFail(others), stopped.then(() => undefined)]) : struck;
  if (!dead) return undefined;
  const seconds = fault.waitSeconds ?? WAIT_SECONDS;
  // Hosts that do without the lost one would finish the training, and leave a retry nothing to be judged by.
  const ends = [Promise.all(others.map(({ exited }) => exited)), stopped];
  if (fault.kind === "host-failure") ends.push(job.survivors.trainedOn);
  if (!(await within(clock, seconds * 1000, Promise.race(ends)))) {
    const left = others.flatMap(({ name, hasExited }) => (hasExited ? [] : name));
    job.warn(
      `${listed(left)} still ran ${seconds} s after ${dead.name} had died, and had to be killed. If that is a hang, give the process group a timeout. If not, raise the fault's waitSeconds.`,
    );
  }
  return dead;
}

/** Never settles if they all succeed. */
function firstToFail(hosts: LiveHost[]): Promise<LiveHost> {
  return new Promise((resolve) => {
    for (const host of hosts) void host.exited.then((code) => code !== 0 && resolve(host));
  });
}
