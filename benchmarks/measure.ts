import { join } from "node:path";

export interface Bench {
  /** The suites' interpreter. */
  python: string;
  scratch: string;
}

export async function secondsOf(work: () => Promise<unknown>): Promise<number> {
  const start = performance.now();
  await work();
  return (performance.now() - start) / 1000;
}

export const median = (samples: number[]): number =>
  samples.toSorted((a, b) => a - b)[samples.length >> 1] ?? Number.NaN;

export const peerFile = (name: string): string => join(import.meta.dirname, "peers", name);

/** Put before a command, this gives it a network of its own with only loopback, since peers call out by default. */
export const OFFLINE = ["unshare", "--net", "--map-root-user", "sh", "-c", 'ip link set lo up && exec "$@"', "-"];
