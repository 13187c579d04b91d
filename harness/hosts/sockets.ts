import { openSync } from "node:fs";
import { join } from "node:path";

const LONGEST_SOCKET_PATH = 103;
const opened = new Map<string, number>();

/** The path of a socket in this folder. The system refuses a long one, so that goes through a descriptor of the folder. */
export function socketPath(folder: string, name: string): string {
  const path = join(folder, name);
  if (Buffer.byteLength(path) <= LONGEST_SOCKET_PATH || process.platform !== "linux") return path;
  if (!opened.has(folder)) opened.set(folder, openSync(folder, "r"));
  return `/proc/${process.pid}/fd/${opened.get(folder)}/${name}`;
}
