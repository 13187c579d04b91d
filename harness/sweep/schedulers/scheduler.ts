import type { Plugin } from "../run/plugin.ts";
import { standInForSlurm } from "./slurm-stand-ins.ts";

/** The rules of the place that a job will run in. */
export interface Scheduler {
  /** Where it mounts a disk for the job, with the checkpoint folder in it. */
  root?: string;
  /** It uploads the checkpoint folder file by file. */
  syncsLate?: boolean;
  /** Its warning never reaches the program, which gets only the kill. */
  withholdsSignal?: boolean;
  /** Libraries read its variables as they are imported, so no run can be forked warm. */
  startsCold?: boolean;
  plugins: Plugin[];
}

export const PLAIN_MACHINE: Scheduler = { plugins: [standInForSlurm] };
