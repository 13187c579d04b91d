import { z } from "zod";
import type { Accepts } from "../base/schema-types.ts";
import {
  type SpotInterruptionOptions,
  type StorageFault,
  spotInterruptionFields,
  storageFaultSchema,
} from "./faults.ts";

/** What goes wrong in a local cloud. */
export interface Scenario {
  /** The version of this format. */
  version?: 1;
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
  /** S3 faults that are armed for as long as the cloud runs. */
  s3?: StorageFault[] | null;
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

/** An interruption of spot jobs. */
export interface SpotInterruptionRule extends SpotInterruptionOptions {
  /** Only in this region. By default in all. */
  region?: string;
  /** Only jobs whose name contains this text. By default all. */
  job?: string;
}

const text = z.string().trim().min(1);
const name = text.toLowerCase();
const where = { region: name.optional(), instanceType: name.optional() };
const after = z.int().nonnegative().default(0);
const times = z.union([z.int().positive(), z.literal("always")]);
const rules = <Rule extends z.ZodType>(rule: Rule) =>
  z
    .array(rule)
    .nullish()
    .transform((list) => list ?? []);

export const scenarioSchema = z.strictObject({
  version: z.literal(1, "this release reads version 1").default(1),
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
  spotInterruptions: rules(
    z
      .strictObject({ region: name.optional(), job: text.optional(), ...spotInterruptionFields })
      .refine(
        (rule) => rule.afterStep !== undefined || rule.afterSeconds !== undefined,
        "give afterStep or afterSeconds",
      ),
  ),
  s3: rules(storageFaultSchema),
});

true satisfies Accepts<typeof scenarioSchema, Scenario>;

export type ScenarioRules = z.output<typeof scenarioSchema>;

/** A rule that nothing ever matched. */
export interface UnfiredRule {
  section: Exclude<keyof ScenarioRules, "version">;
  /** Its place in its section, from 1. */
  number: number;
  rule: object;
}
