import type { SweepOptions } from "../../model/verify-options.ts";
import { sagemaker } from "./sagemaker.ts";
import { PLAIN_MACHINE, type Scheduler } from "./scheduler.ts";

/** Each gives its rules if the options ask for it, and throws on options that conflict with that. */
const SCHEDULERS: ((options: SweepOptions) => Scheduler | undefined)[] = [sagemaker];

export const schedulerOf = (options: SweepOptions): Scheduler =>
  SCHEDULERS.map((rulesFor) => rulesFor(options)).find(Boolean) ?? PLAIN_MACHINE;
