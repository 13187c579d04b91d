import { z } from "zod";
import type { Accepts } from "../base/schema-types.ts";
import { validate } from "../base/validate.ts";

/** When and how the hosts of a spot job are lost. Give `afterStep` or `afterSeconds`. */
export interface SpotInterruptionOptions {
  /** The hosts freeze when one of them prints this step or a later one. */
  afterStep?: number;
  /** Or this long after they started, for a program that prints no steps. */
  afterSeconds?: number;
  /** Send SIGTERM this long before the kill. Without it the hosts just vanish. */
  noticeSeconds?: number;
  /** What becomes of checkpoint files that the sync has not reached. `upload`, the default, is repeatable. */
  unsynced?: "upload" | "lose";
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
export type Fault = SpotInterruption | WorkerFault | StorageFault;

export const spotInterruptionFields = {
  afterStep: z.int().nonnegative().optional(),
  afterSeconds: z.number().nonnegative().optional(),
  noticeSeconds: z.number().positive().optional(),
  unsynced: z.enum(["upload", "lose"]).optional(),
};

const spotInterruption = z
  .strictObject({ kind: z.literal("spot-interruption"), ...spotInterruptionFields })
  .refine(
    (fault) => fault.afterStep !== undefined || fault.afterSeconds !== undefined,
    "give afterStep or afterSeconds",
  );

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

export const faultSchema = z.discriminatedUnion("kind", [spotInterruption, workerFault, storageFaultSchema]);

true satisfies Accepts<typeof faultSchema, Fault>;

export const isSpotInterruption = (fault: Fault): fault is SpotInterruption => fault.kind === "spot-interruption";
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
  const notice = fault.noticeSeconds === undefined ? "" : `, with ${fault.noticeSeconds} s notice`;
  const moment = fault.afterStep === undefined ? `${fault.afterSeconds} s` : `step ${fault.afterStep}`;
  return `spot interruption after ${moment}${notice}`;
}
