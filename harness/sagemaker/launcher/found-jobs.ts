// The jobs that someone else's launcher ran in the local cloud.
import { join } from "node:path";
import { mask, secretsIn, secretsOfCommand } from "../../base/secrets.ts";
import type { EventOf, History } from "../../history/events.ts";
import { HistoryWriter } from "../../history/history-file.ts";
import { LiveSteps } from "../../history/reader/live-steps.ts";
import type { JobRecord } from "../cloud/job-record.ts";
import type { LocalCloud } from "../cloud/local-cloud.ts";
import type { Backend } from "./backend.ts";
import { JobFiles } from "./job-files.ts";
import { Recording } from "./recording.ts";

/** A job, with those that a launcher started to go on from its checkpoints. The last one names it. */
export interface FoundJob {
  name: string;
  region: string;
  status: JobRecord["status"];
  /** The names of the jobs before it. */
  continues: string[];
  history: History;
}

/** From now on, the files that each job leaves in S3 become events of it. */
export function readFilesOfFoundJobs(backend: Backend): void {
  const { cloud } = backend;
  cloud?.beforeEachEnd(async (job, isCompleted) => {
    const start = job.hostEvents.findLast((event) => event.type === "attempt-started");
    if (!start) return;
    const files = new JobFiles(start, backend);
    const checkpoints = isCompleted ? job.request.CheckpointConfig?.S3Uri : undefined;
    try {
      const saves = checkpoints ? await files.checkpoints(await cloud.storage(checkpoints)) : [];
      for (const event of [...saves, ...(await files.uploads(await cloud.storage(job.outputUri)))]) job.note(event);
    } catch (error) {
      // A job whose URIs cannot be opened has failed of that already.
      if (isCompleted) cloud.machineFaults.internal(error);
    }
  });
}

export async function recordFoundJobs(cloud: LocalCloud, folder: string, secrets: string[]): Promise<FoundJob[]> {
  const found: FoundJob[] = [];
  for (const [index, chain] of chainsOf(cloud.jobs()).entries()) {
    const last = chain.at(-1) as JobRecord;
    const allSecrets = [...secrets, ...chain.flatMap(secretsOfJob)];
    const names = chain.map(({ name }) => mask(name, allSecrets));
    const name = names.at(-1) as string;
    const writer = new HistoryWriter(join(folder, `job-${index + 1}`, "history.jsonl"), allSecrets);
    writer.record({ type: "run-started", at: Math.floor((chain[0] as JobRecord).created * 1000), name, faults: [] });
    const recording = new Recording(writer, { faults: [], secrets: allSecrets });
    for (const job of chain) copyEvents(cloud, job, recording);
    const { status, stopCause } = last;
    if (status !== "InProgress" && status !== "Stopping") {
      const { FailureReason, LastModifiedTime } = last.description();
      writer.record({ type: "run-ended", at: LastModifiedTime * 1000, status, reason: FailureReason ?? stopCause });
    }
    found.push({ name, region: last.region, status, continues: names.slice(0, -1), history: await writer.close() });
  }
  return found;
}

/** A job goes on from an earlier one that ran, ended unfinished, and has the same checkpoints. */
function chainsOf(jobs: JobRecord[]): JobRecord[][] {
  const checkpointsOf = (job: JobRecord) => job.request.CheckpointConfig?.S3Uri.replace(/\/+$/, "");
  const hasRun = ({ hostEvents }: JobRecord) => hostEvents.some(({ type }) => type === "attempt-started");
  const leadsTo = (earlier: JobRecord, job: JobRecord) =>
    (earlier.status === "Failed" || earlier.status === "Stopped") &&
    earlier.summary().LastModifiedTime <= job.created &&
    checkpointsOf(job) !== undefined &&
    checkpointsOf(job) === checkpointsOf(earlier) &&
    hasRun(earlier) &&
    hasRun(job);
  const chains: JobRecord[][] = [];
  for (const job of jobs) {
    const chain = chains.findLast((each) => leadsTo(each.at(-1) as JobRecord, job));
    if (chain) chain.push(job);
    else chains.push([job]);
  }
  return chains;
}

function secretsOfJob({ request }: JobRecord): string[] {
  return [
    ...secretsIn([request.Environment, request.HyperParameters]),
    ...secretsOfCommand(request.AlgorithmSpecification.ContainerArguments ?? []),
  ];
}

/** The judge reads the output, so of each host's steps only the two that a timeline shows are recorded. */
function copyEvents(cloud: LocalCloud, job: JobRecord, recording: Recording): void {
  const record = recording.nextJob();
  const streams = new Map<string, { steps: LiveSteps; last?: EventOf<"step"> }>();
  for (const event of cloud.eventsOf(job)) {
    record(event);
    if (event.type !== "output") continue;
    const { at, attempt, host, line } = event;
    const stream = streams.get(`${attempt} ${host}`) ?? { steps: new LiveSteps() };
    streams.set(`${attempt} ${host}`, stream);
    for (const step of stream.steps.add(line)) {
      const isFirst = !stream.last;
      stream.last = { type: "step", at, attempt, host, ...step };
      if (isFirst) record(stream.last);
    }
  }
  for (const { last } of streams.values()) if (last) record(last);
}
