import type { Accepts } from "../base/schema-types.ts";
import type { needsSchema } from "./schema.ts";

/**
 * What must be in place before a job runs. The fields take what a spec file's do, where one item may stand for a list
 * and text for a flag. Those typed `unknown` are checked when `preflight` runs.
 */
export interface NeedsInput {
  /** The name of each variable that must be set, to `{ hint, fallback, skipOnSlurm }` or null. */
  requires?: Record<string, unknown> | null;
  /** The programs that must be on `PATH`: a name, or a list of names. */
  programs?: unknown;
  /** A virtual or conda environment must be active. */
  virtualEnv?: boolean | string;
  /** AWS credentials must work. */
  aws?: boolean | string;
  /** `true` asks for a Weights & Biases login, and `{ private: true }` also for `WANDB_BASE_URL`. */
  wandb?: unknown;
  /** Ready sets of needs to add: `aws`, `wandb` or `poprun`, or a list of them. */
  presets?: unknown;
}

true satisfies Accepts<typeof needsSchema, NeedsInput>;
