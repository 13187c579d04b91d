import { z } from "zod";
import { spotInterruptionFields, storageFaultSchema } from "./faults.ts";

const text = z.string().trim().min(1);
const name = text.toLowerCase();
/** A rule without one of these holds for all. */
const where = { region: name.optional(), instanceType: name.optional() };
/** Let this many matching tries through first. */
const after = z.int().nonnegative().default(0);
const times = z.union([z.int().positive(), z.literal("always")]);
const rules = <Rule extends z.ZodType>(rule: Rule) =>
  z
    .array(rule)
    .nullish()
    .transform((list) => list ?? []);

export const scenarioSchema = z.strictObject({
  version: z.literal(1, "this release reads version 1").default(1),
  /** Each start or restart of a job is one try. `pending` waits for ever instead of failing with `CapacityError`. */
  capacity: rules(
    z.strictObject({
      ...where,
      after,
      times: times.default("always"),
      outcome: z.enum(["fail", "pending"]).default("fail"),
    }),
  ),
  /** The most instances that may run at once. */
  quotas: rules(z.strictObject({ ...where, limit: z.int().nonnegative() })),
  throttling: rules(
    z.strictObject({ region: name.optional(), operation: text.optional(), after, times: times.default("always") }),
  ),
  /** The operation is carried out, and the connection drops before the answer. */
  lostReplies: rules(
    z.strictObject({
      region: name.optional(),
      operation: text.default("CreateTrainingJob"),
      after,
      times: times.default(1),
    }),
  ),
  /** Each fires once in every spot job whose name contains `job`. */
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

/** What goes wrong in a local cloud. */
export type Scenario = z.input<typeof scenarioSchema>;
export type ScenarioRules = z.output<typeof scenarioSchema>;
