import { join } from "node:path";
import { printProgress } from "../harness/base/progress.ts";
import { findProgram } from "../harness/hosts/find-program.ts";
import { installFromConda, installFromPip } from "../harness/hosts/installs.ts";
import { readSettings } from "../harness/model/settings.ts";

/** For the tools that only this repository's checks and benchmarks need. They share spotcheck's cache. */
export const toolCache = { cacheDir: readSettings().cacheDir, progress: printProgress };

const PACKAGES = {
  ray: ["ray[train]"],
  // These bring 16,000 modules, of which the tests import few. Python compiles those on first use.
  sdk2: ["--no-compile", "sagemaker>=2.257,<3", "awscli"],
  sdk3: ["--no-compile", "sagemaker-train"],
  "ckpt-chaos": ["ckpt-chaos"],
  wandb: ["wandb"],
  submitit: ["submitit"],
  jax: ["jax", "flax", "optax", "orbax-checkpoint", "keras", "h5py", "scipy"],
  linters: ["ruff", "mypy"],
  pytest: ["pytest", "boto3"],
  "s3-clients": ["pyarrow", "boto3[crt]", "s3torchconnectorclient", "tensorstore"],
  "real-toolkit": ["sagemaker-training==5.1.*"],
};

/** The interpreter of a cached environment that holds one of those tools. */
export async function toolPython(name: keyof typeof PACKAGES): Promise<string> {
  return join(await installFromPip(name, PACKAGES[name], toolCache), "python");
}

export async function findStrace(): Promise<string> {
  return findProgram("strace") ?? join(await installFromConda("strace", ["strace"], toolCache), "strace");
}
