import { InputError } from "../../base/errors.ts";
import type { SweepOptions } from "../../model/verify-options.ts";
import { kubernetes } from "./kubernetes.ts";
import { sagemaker } from "./sagemaker.ts";
import { plainMachine, type Scheduler } from "./scheduler.ts";
import { slurm } from "./slurm.ts";

/** Each gives its rules if the options ask for it, and throws on options that conflict with that. */
const SCHEDULERS: Record<string, (options: SweepOptions) => Scheduler | undefined> = {
  SageMaker: sagemaker,
  SLURM: slurm,
  Kubernetes: kubernetes,
};

export function schedulerOf(options: SweepOptions): Scheduler {
  const [first, second] = Object.entries(SCHEDULERS).flatMap(([name, rulesFor]) => {
    const rules = rulesFor(options);
    return rules ? { name, rules } : [];
  });
  if (first && second)
    throw new InputError(
      `This asks for the rules of both ${first.name} and ${second.name}. Sweep under one at a time.`,
    );
  return first?.rules ?? plainMachine(options);
}
