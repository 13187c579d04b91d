import type { LineListener } from "./lines.ts";
import type { Running } from "./process.ts";

export const ML_ROOT = "/opt/ml";

export const LOOPBACK = process.platform === "darwin" ? "lo0" : "lo";

export interface Mount {
  /** On this machine. */
  source: string;
  /** As the job sees it. */
  target: string;
  readOnly?: boolean;
}

export interface HostSpec {
  name: string;
  /** The names of all the job's hosts. */
  peers: string[];
  /** A fresh folder with `ml`, `tmp` and `home` in it. */
  disk: string;
  mounts: Mount[];
  /** Only a container has one of its own to fall back on. */
  entrypoint?: string[];
  args: string[];
  env: Record<string, string>;
  onLine: LineListener;
}

/** A way to give a job a machine. */
export interface HostKind {
  name: "container" | "sandbox" | "process";
  /** Whether hosts have their own names and a real `/opt/ml`. */
  isolated: boolean;
  networkInterface: string;
  /** What the image sets, which a variable of the same name would replace. */
  pythonPath?: string;
  /** It shares this machine's files, and may write only on its own disk. */
  isConfined?: boolean;
  start(spec: HostSpec): Promise<Running>;
  /** Called once all its hosts have exited. */
  close?(): Promise<void>;
}
