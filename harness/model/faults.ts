import { z } from "zod";
import { validate } from "../base/validate.ts";

export const spotInterruptionFields = {
  /** The hosts freeze when one of them prints this step or a later one. */
  afterStep: z.int().nonnegative().optional(),
  /** Or this long after they started, for a program that prints no steps. */
  afterSeconds: z.number().nonnegative().optional(),
  /** Send SIGTERM this long before the kill. Without it the hosts just vanish. */
  noticeSeconds: z.number().positive().optional(),
  /** What becomes of checkpoint files that the sync has not reached. `upload`, the default, is repeatable. */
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
  /** 0 by default. */
  rank: z.int().nonnegative().optional(),
  /** It strikes inside the `report` of this iteration, which therefore never commits. */
  atIteration: z.int().positive(),
  /** Strike when half of the rank's checkpoint is stored, with one file cut short. */
  midSave: z.boolean().optional(),
});

export const storageFaultSchema = z.strictObject({
  kind: z.enum(["s3-failure", "s3-stall", "s3-throttle", "s3-cut"]),
  /** By default any. */
  operation: z.enum(["get", "put", "list", "delete"]).optional(),
  /** Only requests whose bucket and key, or listed prefix, contain this text. */
  key: z.string().optional(),
  /** Let this many matching requests through first. */
  after: z.int().nonnegative().optional(),
  /** How many requests it strikes: 1 by default. SDKs retry, so a few go unnoticed. */
  times: z.union([z.int().positive(), z.literal("always")]).optional(),
  /** How long a stall holds each request: 1 by default. */
  seconds: z.number().positive().optional(),
});

export const faultSchema = z.discriminatedUnion("kind", [spotInterruption, workerFault, storageFaultSchema]);

/** What breaks, where and when, as plain data. */
export type Fault = z.infer<typeof faultSchema>;
export type SpotInterruption = z.infer<typeof spotInterruption>;
export type WorkerFault = z.infer<typeof workerFault>;
export type StorageFault = z.infer<typeof storageFaultSchema>;

export const isSpotInterruption = (fault: Fault): fault is SpotInterruption => fault.kind === "spot-interruption";
export const isWorkerFault = (fault: Fault): fault is WorkerFault => fault.kind.startsWith("worker-");
export const isStorageFault = (fault: Fault): fault is StorageFault => fault.kind.startsWith("s3-");

function maker<Made extends Fault>(kind: Made["kind"]) {
  return (options: Omit<Made, "kind">) => validate(faultSchema, { ...options, kind }, `this ${kind} fault`) as Made;
}

export const faults = {
  /**
   * Every host of a spot job is lost with its disk, and the job restarts from what had reached S3.
   * @example await job.fit(inputs, { faults: [faults.spotInterruption({ afterStep: 40 })] })
   */
  spotInterruption: maker<SpotInterruption>("spot-interruption"),
  /** A trainer's worker gets an `InjectedFault` exception from `report`. */
  throwInWorker: maker<WorkerFault>("worker-throw"),
  /** A trainer's worker dies of SIGKILL. */
  killWorker: maker<WorkerFault>("worker-kill"),
  /** A trainer's worker never returns from `report`. Set the trainer's `hangSeconds`. */
  hangWorker: maker<WorkerFault>("worker-hang"),
  /** S3 answers 500 `InternalError`. */
  s3Failure: maker<StorageFault>("s3-failure"),
  /** S3 holds the request before it serves it. */
  s3Stall: maker<StorageFault>("s3-stall"),
  /** S3 answers 503 `SlowDown`. */
  s3Throttle: maker<StorageFault>("s3-throttle"),
  /** The connection drops halfway through the body. */
  s3Cut: maker<StorageFault>("s3-cut"),
};

export function describeFault(fault: Fault): string {
  if (isWorkerFault(fault)) {
    return `${fault.kind} of rank ${fault.rank ?? 0} ${fault.midSave ? "while saving" : "at"} iteration ${fault.atIteration}`;
  }
  if (isStorageFault(fault))
    return `${fault.kind} on ${fault.operation ?? "any request"}${fault.key ? ` of "${fault.key}"` : ""}`;
  const notice = fault.noticeSeconds === undefined ? "" : `, with ${fault.noticeSeconds} s notice`;
  return `spot interruption after ${fault.afterStep === undefined ? `${fault.afterSeconds} s` : `step ${fault.afterStep}`}${notice}`;
}
