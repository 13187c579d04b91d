import type { Running } from "./process.ts";

export const ML_ROOT = "/opt/ml";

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
  command: string[];
  env: Record<string, string>;
  onLine: (line: string) => void;
}

/** A way to give a job a machine. */
export interface HostKind {
  name: "sandbox" | "process";
  /** Whether hosts have their own names and a real `/opt/ml`. */
  isolated: boolean;
  start(spec: HostSpec): Promise<Running>;
}
