import type { AcceptedJob } from "../../history/slurm-deeds.ts";
import type { Trace } from "../../history/trace.ts";
import type { RunEnd } from "../../hosts/runner.ts";
import type { WarningSignal } from "../../model/signals.ts";
import type { SweepOptions } from "../../model/verify-options.ts";
import type { Comeback } from "../run/launch-options.ts";
import type { Plugin } from "../run/plugin.ts";
import { keepFromSlurm } from "./slurm-stand-ins.ts";

/** One way in which a job is told that its end is near. */
export interface Notice {
  /** None on a plain machine, where the signal goes to the command itself and nothing is asked of what lies between. */
  by?: "its warning" | "the time limit" | "a preemption" | "an eviction";
  /** The signal that is meant for the program. */
  signal: WarningSignal;
  /** What the run's first process is sent to bring that about, if not the signal itself. */
  trigger?: NodeJS.Signals;
  /** Until the `next` notice, or else the kill. With none, the signal is withheld and the kill is all that comes. */
  graceSeconds?: number;
  next?: Notice;
}

export interface SlurmNote {
  about: "SLURM";
  accepted: AcceptedJob;
  leftOut: { command: string; options: string[] }[];
  modules: string[];
  /** What the job did to come back, in any run. */
  comesBack?: "requeued" | "submitted";
  /** It had the chance to ask to come back. */
  wasWarned: boolean;
  /** The program has a handler that its warning does not reach in time, and would not have saved in it. */
  missesHandler: boolean;
  submitsOthers: boolean;
  /** It saves on its warning, and is ended before it can at a preemption. */
  missesPreemption: boolean;
}

export type SchedulerNote = SlurmNote | { about: "process ids" };

/** A run that was given a notice. If the program would have saved on it but could not, that is a finding of its own. */
export interface WarnedRun {
  trace: Trace;
  wasMissed?: boolean;
}

/** The rules of the place that a job will run in. */
export interface Scheduler {
  /** Where it mounts a disk for the job, with the checkpoint folder in it. */
  root?: string;
  /** A job comes back without the working folder that it had. */
  losesWorkingFolder?: boolean;
  /** It uploads the checkpoint folder file by file. */
  syncsLate?: boolean;
  /** Libraries read its variables as they are imported, so no run can be forked warm. */
  startsCold?: boolean;
  plugins: Plugin[];
  /** Given an undisturbed run. The first is the one that a program is meant to save on. */
  noticesFor(undisturbed: Trace): [Notice, ...Notice[]];
  /** How the job comes back after this run, if not as it does the first time. */
  comebackAfter?(run: Trace): Comeback | undefined;
  /** What the user should know of how it ran the job, and of the runs that it warned. */
  notesOn?(undisturbed: { trace: Trace; end: RunEnd }, warned: WarnedRun[]): SchedulerNote[];
}

export const plainMachine = ({ signal, graceSeconds }: SweepOptions): Scheduler => ({
  plugins: [keepFromSlurm],
  noticesFor: () => [{ signal, graceSeconds }],
});
