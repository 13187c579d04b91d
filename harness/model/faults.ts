import { z } from "zod";
import type { Accepts } from "../base/schema-types.ts";
import { validate } from "../base/validate.ts";

/** When a fault strikes a training job. Give one of these. Of several, the first to come counts. */
export interface Moment {
  /** Once this optimizer step or boosting round is done. Where neither the output nor the probe shows those, the printed counter counts. */
  afterStep?: number;
  /** Once this epoch has ended, numbered as the program prints it. */
  afterEpoch?: number;
  /** This long after the hosts started, for a program that prints no steps. */
  afterSeconds?: number;
}

/** When and how the hosts of a spot job are lost. */
export interface SpotInterruptionOptions extends Moment {
  /** Send SIGTERM this long before the kill. Without it the hosts just vanish. */
  noticeSeconds?: number;
  /** What becomes of checkpoint files that the sync has not reached. `upload`, the default, is repeatable. */
  unsynced?: "upload" | "lose";
}

/** Which host of a training job is struck, and when. */
export interface HostFaultOptions extends Moment {
  /** Such as `algo-2`. By default the last. */
  host?: string;
  /** Once a host has died, how long the others may go on before the platform ends them: 30 by default. */
  waitSeconds?: number;
}

/** Which of a trainer's workers is struck, and when. */
export interface WorkerFaultOptions {
  /** The worker's rank: 0 by default. */
  rank?: number;
  /** It strikes inside the `report` of this iteration, which therefore never commits. */
  atIteration: number;
  /** Strike when half of the rank's checkpoint is stored, with one file cut short. */
  midSave?: boolean;
}

/** Which S3 requests are struck. */
export interface StorageFaultOptions {
  /** Only requests of this sort. By default any. */
  operation?: "get" | "put" | "list" | "delete";
  /** Only requests whose bucket and key, or listed prefix, contain this text. */
  key?: string;
  /** Let this many matching requests through first. */
  after?: number;
  /** How many requests it strikes: 1 by default. SDKs retry, so a few go unnoticed. */
  times?: number | "always";
  /** How long a stall holds each request: 1 by default. */
  seconds?: number;
}

/** What `faults.spotInterruption` makes. */
export interface SpotInterruption extends SpotInterruptionOptions {
  /** Every host is lost with its disk. */
  kind: "spot-interruption";
}

/** What `faults.hostFailure`, `killHost` and `hangHost` make. */
export interface HostFault extends HostFaultOptions {
  /** The platform loses the host, or its program dies of SIGKILL or freezes. */
  kind: "host-failure" | "host-kill" | "host-hang";
}

/** What `faults.throwInWorker`, `killWorker` and `hangWorker` make. */
export interface WorkerFault extends WorkerFaultOptions {
  /** The worker gets an exception, dies of SIGKILL or never returns. */
  kind: "worker-throw" | "worker-kill" | "worker-hang";
}

/** What `faults.s3Failure`, `s3Stall`, `s3Throttle` and `s3Cut` make. */
export interface StorageFault extends StorageFaultOptions {
  /** S3 answers 500, holds the request, answers 503 or drops the connection. */
  kind: "s3-failure" | "s3-stall" | "s3-throttle" | "s3-cut";
}

/** What breaks, where and when, as plain data. */
export type Fault = JobFault | WorkerFault | StorageFault;

/** The faults that strike a training job's hosts. */
export type JobFault = SpotInterruption | HostFault;

const momentFields = {
  afterStep: z.int().nonnegative().optional(),
  afterEpoch: z.int().nonnegative().optional(),
  afterSeconds: z.number().nonnegative().optional(),
};

export const namesAMoment = z.refine<Moment>(
  ({ afterStep, afterEpoch, afterSeconds }) => (afterStep ?? afterEpoch ?? afterSeconds) !== undefined,
  "give afterStep, afterEpoch or afterSeconds",
);

export const spotInterruptionFields = {
  ...momentFields,
  noticeSeconds: z.number().positive().optional(),
  unsynced: z.enum(["upload", "lose"]).optional(),
};

export const hostFaultFields = {
  kind: z.enum(["host-failure", "host-kill", "host-hang"]),
  ...momentFields,
  host: z
    .string()
    .regex(/^algo-[1-9]\d*$/, "expected a host's name, such as algo-2")
    .optional(),
  waitSeconds: z.number().nonnegative().optional(),
};

const spotInterruption = z
  .strictObject({ kind: z.literal("spot-interruption"), ...spotInterruptionFields })
  .check(namesAMoment);

const hostFault = z.strictObject(hostFaultFields).check(namesAMoment);

const workerFault = z.strictObject({
  kind: z.enum(["worker-throw", "worker-kill", "worker-hang"]),
  rank: z.int().nonnegative().optional(),
  atIteration: z.int().positive(),
  midSave: z.boolean().optional(),
});

export const storageFaultSchema = z.strictObject({
  kind: z.enum(["s3-failure", "s3-stall", "s3-throttle", "s3-cut"]),
  operation: z.enum(["get", "put", "list", "delete"]).optional(),
  key: z.string().optional(),
  after: z.int().nonnegative().optional(),
  times: z.union([z.int().positive(), z.literal("always")]).optional(),
  seconds: z.number().positive().optional(),
});

export const faultSchema = z.discriminatedUnion("kind", [spotInterruption, hostFault, workerFault, storageFaultSchema]);

true satisfies Accepts<typeof faultSchema, Fault>;

export const isSpotInterruption = (fault: Fault): fault is SpotInterruption => fault.kind === "spot-interruption";
export const isHostFault = (fault: Fault): fault is HostFault => fault.kind.startsWith("host-");
export const isJobFault = (fault: Fault): fault is JobFault => isSpotInterruption(fault) || isHostFault(fault);
export const isWorkerFault = (fault: Fault): fault is WorkerFault => fault.kind.startsWith("worker-");
export const isStorageFault = (fault: Fault): fault is StorageFault => fault.kind.startsWith("s3-");

function maker<Options, Made extends Fault & Options>(kind: Made["kind"]) {
  return (options: Options) => validate(faultSchema, { ...options, kind }, `this ${kind} fault`) as Made;
}

export const faults = {
  /**
   * Every host of a spot job is lost with its disk, and the job restarts from what had reached S3.
   * @example await job.fit(inputs, { faults: [faults.spotInterruption({ afterStep: 40 })] })
   */
  spotInterruption: maker<SpotInterruptionOptions, SpotInterruption>("spot-interruption"),
  /**
   * The platform loses one host of any job. The attempt ends in `InternalServerError`, which `maxRetries` retries.
   * @example await job.fit(inputs, { faults: [faults.hostFailure({ host: "algo-2", afterStep: 40 })] })
   */
  hostFailure: maker<HostFaultOptions, HostFault>("host-failure"),
  /** The program on one host dies of SIGKILL while the others go on. The job fails, and SageMaker does not retry it. */
  killHost: maker<HostFaultOptions, HostFault>("host-kill"),
  /** The program on one host freezes while the others go on. The job ends only if one of those gives up. */
  hangHost: maker<HostFaultOptions, HostFault>("host-hang"),
  /** A trainer's worker gets an `InjectedFault` exception from `report`. */
  throwInWorker: maker<WorkerFaultOptions, WorkerFault>("worker-throw"),
  /** A trainer's worker dies of SIGKILL. */
  killWorker: maker<WorkerFaultOptions, WorkerFault>("worker-kill"),
  /** A trainer's worker never returns from `report`. Set the trainer's `hangSeconds`. */
  hangWorker: maker<WorkerFaultOptions, WorkerFault>("worker-hang"),
  /** S3 answers 500 `InternalError`. */
  s3Failure: maker<StorageFaultOptions, StorageFault>("s3-failure"),
  /** S3 holds the request before it serves it. */
  s3Stall: maker<StorageFaultOptions, StorageFault>("s3-stall"),
  /** S3 answers 503 `SlowDown`. */
  s3Throttle: maker<StorageFaultOptions, StorageFault>("s3-throttle"),
  /** The connection drops halfway through the body. */
  s3Cut: maker<StorageFaultOptions, StorageFault>("s3-cut"),
};

export function describeFault(fault: Fault): string {
  if (isWorkerFault(fault)) {
    const moment = fault.midSave ? "while saving" : "at";
    return `${fault.kind} of rank ${fault.rank ?? 0} ${moment} iteration ${fault.atIteration}`;
  }
  if (isStorageFault(fault))
    return `${fault.kind} on ${fault.operation ?? "any request"}${fault.key ? ` of "${fault.key}"` : ""}`;
  const moment = describeMoment(fault);
  if (isHostFault(fault)) return `${HOST_FAULTS[fault.kind]} of ${fault.host ?? "the last host"} after ${moment}`;
  const notice = fault.noticeSeconds === undefined ? "" : `, with ${fault.noticeSeconds} s notice`;
  return `spot interruption after ${moment}${notice}`;
}

const HOST_FAULTS = { "host-failure": "failure", "host-kill": "kill", "host-hang": "hang" };

function describeMoment({ afterStep, afterEpoch, afterSeconds }: Moment): string {
  return [
    afterStep !== undefined && `step ${afterStep}`,
    afterEpoch !== undefined && `epoch ${afterEpoch}`,
    afterSeconds !== undefined && `${afterSeconds} s`,
  ]
    .filter(Boolean)
    .join(" or ");
}
