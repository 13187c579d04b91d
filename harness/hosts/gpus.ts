import { existsSync } from "node:fs";
import { findProgram } from "./find-program.ts";
import { startChild } from "./process.ts";

/** What `docker run --gpus` sends. */
export interface GpuRequest {
  Capabilities: string[][];
  Count?: number;
  DeviceIDs?: string[];
}

const VENDORS = [
  {
    list: ["nvidia-smi", "--list-gpus"],
    listed: /^GPU /,
    /** Every program that uses a device opens one of these. The second is WSL's. */
    drivers: ["/dev/nvidiactl", "/dev/dxg"],
    device: /^\/dev\/nvidia\d+$/,
    variables: ["CUDA_VISIBLE_DEVICES"],
  },
  {
    list: ["rocm-smi", "--showid", "--csv"],
    listed: /^card\d/,
    drivers: ["/dev/kfd"],
    device: /^\/dev\/dri\/renderD\d+$/,
    // The first two count among the devices that the last leaves.
    variables: ["HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"],
  },
] as const;

type Vendor = (typeof VENDORS)[number];

export async function countGpus(env: NodeJS.ProcessEnv, { list, listed }: Vendor = VENDORS[0]): Promise<number> {
  const tool = findProgram(list[0], env.PATH);
  let count = 0;
  const onLine = (line: string) => {
    if (listed.test(line)) count++;
  };
  if (tool) await (await startChild([tool, ...list.slice(1)], { env, onLine })).exited;
  return count;
}

export const hasGpuDriver = (): boolean => VENDORS.some(({ drivers }) => drivers.some((path) => existsSync(path)));

/** An empty list, and one that begins with -1, are how a program is told to see none. */
function devicesIn(list: string): string[] {
  return /^\s*\w/.test(list) ? list.split(",").map((id) => id.trim()) : [];
}

/**
 * Nothing, if a program that tried to open these files uses no GPU. `undefined` says that its files are not known.
 * Otherwise, the variables for each of its runs that can go side by side. Each run sees every device that the program
 * would by itself. If it opened only one, they see them in other orders, so that each takes one of its own.
 */
export async function gpuTurnsOf(
  opened: string[] | undefined,
  env: NodeJS.ProcessEnv,
  exists: (path: string) => boolean = existsSync,
): Promise<Record<string, string>[] | undefined> {
  for (const vendor of VENDORS) {
    const devices = opened?.filter((path) => vendor.device.test(path)) ?? [];
    if (opened && devices.length === 0 && !vendor.drivers.some((path) => opened.includes(path))) continue;
    // A library tries these files on any machine, and a container may have the devices without the tool.
    const count = (await countGpus(env, vendor)) || Number(vendor.drivers.some((path) => exists(path)));
    const variable = vendor.variables.find((name) => env[name] !== undefined) ?? vendor.variables[0];
    const visible = devicesIn(env[variable] ?? String([...Array(count).keys()]));
    if (count === 0 || visible.length === 0) continue;
    const turns = devices.length === 1 ? [...visible.keys()].slice(1) : [];
    return [{}, ...turns.map((turn) => ({ [variable]: String([...visible.slice(turn), ...visible.slice(0, turn)]) }))];
  }
  return undefined;
}

/** All of this machine's GPUs, or those that `CUDA_VISIBLE_DEVICES` leaves to this user. */
export async function gpusForContainers(env: NodeJS.ProcessEnv): Promise<GpuRequest | undefined> {
  const visible = env.CUDA_VISIBLE_DEVICES === undefined ? undefined : devicesIn(env.CUDA_VISIBLE_DEVICES);
  if (visible?.length === 0 || (await countGpus(env)) === 0) return undefined;
  return { Capabilities: [["gpu"]], ...(visible ? { DeviceIDs: visible } : { Count: -1 }) };
}
