import { findProgram } from "./find-program.ts";
import { startChild } from "./process.ts";

/** What `docker run --gpus` sends. */
export interface GpuRequest {
  Capabilities: string[][];
  Count?: number;
  DeviceIDs?: string[];
}

export async function countGpus(env: NodeJS.ProcessEnv): Promise<number> {
  const tool = findProgram("nvidia-smi", env.PATH);
  let count = 0;
  const onLine = (line: string) => {
    if (line.startsWith("GPU ")) count++;
  };
  if (tool) await (await startChild([tool, "--list-gpus"], { env, onLine })).exited;
  return count;
}

/** All of this machine's GPUs, or those that `CUDA_VISIBLE_DEVICES` leaves to this user. */
export async function gpusForContainers(env: NodeJS.ProcessEnv): Promise<GpuRequest | undefined> {
  const visible = env.CUDA_VISIBLE_DEVICES?.split(",").map((id) => id.trim());
  // An empty list, and one that begins with -1, are how CUDA is told to see none.
  if ((visible && !/^\w/.test(visible[0] ?? "")) || (await countGpus(env)) === 0) return undefined;
  return { Capabilities: [["gpu"]], ...(visible ? { DeviceIDs: visible } : { Count: -1 }) };
}
