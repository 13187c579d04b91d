import { basename, dirname } from "node:path";
import { runTool } from "../hosts/process.ts";

/** What a run was made from. `null` says that there is none. */
export interface Provenance {
  gitCommit: string | null;
  repositoryRoot: string | null;
  virtualEnv: string | null;
  sdk: { path: string; version: string | null } | null;
}

export async function provenanceOf(cwd: string, env: NodeJS.ProcessEnv): Promise<Provenance> {
  const git = (...args: string[]) => runTool(["git", "rev-parse", ...args], { cwd }).catch(() => null);
  const [gitCommit, repositoryRoot] = await Promise.all([git("--verify", "HEAD"), git("--show-toplevel")]);
  const path = env.POPLAR_SDK_ENABLED && dirname(env.POPLAR_SDK_ENABLED);
  const sdk = path ? { path, version: /\d+\.\d+\.\d+.*/.exec(basename(path))?.[0] ?? null } : null;
  return { gitCommit, repositoryRoot, virtualEnv: env.VIRTUAL_ENV || env.CONDA_PREFIX || null, sdk };
}
