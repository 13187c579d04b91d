import { z } from "zod";
import type { Accepts } from "../base/schema-types.ts";
import {
  type HostFault,
  hostFaultFields,
  namesAMoment,
  type SpotInterruptionOptions,
  type StorageFault,
  spotInterruptionFields,
  storageFaultSchema,
} from "./faults.ts";

/** What goes wrong in a local cloud. */
export interface Scenario {
  /** The version of this format. */
  version?: 1;
  /** The account is new to SageMaker, and so is refused a job that asks for Debugger's hook, rules or profiler. */
  newAccount?: boolean;
  /** How long the platform takes around a job. `aws` gives times that are usual there. By default it takes none. */
  delays?: "aws" | Delays | null;
  /** Jobs that do not get their instances. */
  capacity?: CapacityRule[] | null;
  /** The most instances that may run at once. The first rule that matches holds. */
  quotas?: QuotaRule[] | null;
  /** Calls that are answered with `ThrottlingException`. */
  throttling?: ThrottlingRule[] | null;
  /** Calls that are carried out, after which the connection drops before the answer. */
  lostReplies?: LostReplyRule[] | null;
  /** Each fires once in every spot job that it matches. */
  spotInterruptions?: SpotInterruptionRule[] | null;
  /** Each fires once in every job that it matches and that has its host. */
  hostFaults?: HostFaultRule[] | null;
  /** S3 faults that are armed for as long as the cloud runs. */
  s3?: StorageFault[] | null;
}

/** What the platform takes for each attempt of a job, in seconds. */
export interface Delays {
  /** Until it has found instances. */
  waitingSeconds?: number;
  /** Then, while the status message is "Preparing the instances for training". */
  preparingSeconds?: number;
  /** To pull the image and the data. */
  downloadingSeconds?: number;
  /** To upload the model. */
  uploadingSeconds?: number;
  /** Until a printed line can be read from CloudWatch. */
  logSeconds?: number;
}

/** A shortage of instances. Each start or restart of a job is one try. */
export interface CapacityRule {
  /** Only in this region. By default in all. */
  region?: string;
  /** Only for this instance type. By default for all. */
  instanceType?: string;
  /** Let this many matching tries through first. */
  after?: number;
  /** How many tries it strikes: all by default. */
  times?: number | "always";
  /** `fail`, the default, ends the job with `CapacityError`. `pending` and `starting` wait for ever, in that status. */
  outcome?: "fail" | "pending" | "starting";
}

/** A limit, beyond which `CreateTrainingJob` answers `ResourceLimitExceeded`. */
export interface QuotaRule {
  /** Only in this region. By default in all. */
  region?: string;
  /** Only for this instance type. By default for all. */
  instanceType?: string;
  /** The most instances of one type that may run at once in one region. */
  limit: number;
}

/** Calls that are throttled. */
export interface ThrottlingRule {
  /** Only in this region. By default in all. */
  region?: string;
  /** Only this operation, such as `DescribeTrainingJob`. By default any. */
  operation?: string;
  /** Let this many matching calls through first. */
  after?: number;
  /** How many calls it strikes: all by default. */
  times?: number | "always";
}

/** Calls whose answer is lost. */
export interface LostReplyRule {
  /** Only in this region. By default in all. */
  region?: string;
  /** The operation: `CreateTrainingJob` by default. */
  operation?: string;
  /** Let this many matching calls through first. */
  after?: number;
  /** How many calls it strikes: 1 by default. */
  times?: number | "always";
}

/** The jobs that a fault strikes. */
export interface JobChoice {
  /** Only in this region. By default in all. */
  region?: string;
  /** Only jobs whose name contains this text. By default all. */
  job?: string;
}

/** An interruption of spot jobs. */
export interface SpotInterruptionRule extends SpotInterruptionOptions, JobChoice {}

/** A fault of one host. */
export interface HostFaultRule extends HostFault, JobChoice {}

/** In public logs of GPU jobs, four to five minutes pass between the create and the first line. */
const AWS_DELAYS = {
  waitingSeconds: 60,
  preparingSeconds: 60,
  downloadingSeconds: 180,
  uploadingSeconds: 10,
  logSeconds: 20,
};

const text = z.string().trim().min(1);
const name = text.toLowerCase();
const where = { region: name.optional(), instanceType: name.optional() };
const jobChoice = { region: name.optional(), job: text.optional() };
const seconds = z.number().nonnegative().optional();
const after = z.int().nonnegative().default(0);
const times = z.union([z.int().positive(), z.literal("always")]);
const rules = <Rule extends z.ZodType>(rule: Rule) =>
  z
    .array(rule)
    .nullish()
    .transform((list) => list ?? []);

export const scenarioSchema = z.strictObject({
  version: z.literal(1, "this release reads version 1").default(1),
  newAccount: z.boolean().default(false),
  delays: z
    .union([
      z.literal("aws").transform((): Delays => AWS_DELAYS),
      z.strictObject({
        waitingSeconds: seconds,
        preparingSeconds: seconds,
        downloadingSeconds: seconds,
        uploadingSeconds: seconds,
        logSeconds: seconds,
      }),
    ])
    .nullish()
    .transform((delays): Delays => delays ?? {}),
  capacity: rules(
    z.strictObject({
      ...where,
      after,
      times: times.default("always"),
      outcome: z.enum(["fail", "pending", "starting"]).default("fail"),
    }),
  ),
  quotas: rules(z.strictObject({ ...where, limit: z.int().nonnegative() })),
  throttling: rules(
    z.strictObject({ region: name.optional(), operation: text.optional(), after, times: times.default("always") }),
  ),
  lostReplies: rules(
    z.strictObject({
      region: name.optional(),
      operation: text.default("CreateTrainingJob"),
      after,
      times: times.default(1),
    }),
  ),
  spotInterruptions: rules(z.strictObject({ ...jobChoice, ...spotInterruptionFields }).check(namesAMoment)),
  hostFaults: rules(z.strictObject({ ...jobChoice, ...hostFaultFields }).check(namesAMoment)),
  s3: rules(storageFaultSchema),
});

true satisfies Accepts<typeof scenarioSchema, Scenario>;

export type ScenarioRules = z.output<typeof scenarioSchema>;

/** A rule that nothing ever matched. */
export interface UnfiredRule {
  section: Exclude<keyof ScenarioRules, "version" | "newAccount" | "delays">;
  /** Its place in its section, from 1. */
  number: number;
  rule: object;
}
