import { z } from "zod";
import { validate } from "./validate.ts";

const spotInterruption = z.strictObject({
  kind: z.literal("spot-interruption"),
  /** The hosts freeze when one of them prints this step or a later one. */
  afterStep: z.int().nonnegative(),
  /** Send SIGTERM this long before the kill. Without it the hosts just vanish. */
  noticeSeconds: z.number().positive().optional(),
  /** What becomes of checkpoint files that the sync has not reached. `upload`, the default, is repeatable. */
  unsynced: z.enum(["upload", "lose"]).optional(),
});

export const faultSchema = z.discriminatedUnion("kind", [spotInterruption]);

/** What breaks, where and when, as plain data. */
export type Fault = z.infer<typeof faultSchema>;
export type SpotInterruption = z.infer<typeof spotInterruption>;

function maker<Kind extends Fault["kind"]>(kind: Kind) {
  type Made = Extract<Fault, { kind: Kind }>;
  return (options: Omit<Made, "kind">) => validate(faultSchema, { ...options, kind }, `this ${kind} fault`) as Made;
}

export const faults = {
  /**
   * Every host of a spot job is lost with its disk, and the job restarts from what had reached S3.
   * @example await job.fit(inputs, { faults: [faults.spotInterruption({ afterStep: 40 })] })
   */
  spotInterruption: maker("spot-interruption"),
};

export function describeFault(fault: Fault): string {
  const notice = fault.noticeSeconds === undefined ? "" : `, with ${fault.noticeSeconds} s notice`;
  return `spot interruption after step ${fault.afterStep}${notice}`;
}
