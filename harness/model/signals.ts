import { constants } from "node:os";
import { z } from "zod";

/** Those with which a scheduler may warn a job. */
export const WARNING_SIGNALS = [
  "SIGTERM",
  "SIGUSR1",
  "SIGUSR2",
  "SIGINT",
  "SIGHUP",
  "SIGQUIT",
  "SIGALRM",
  "SIGXCPU",
  "SIGURG",
  "SIGPWR",
  "SIGCONT",
] as const;

export type WarningSignal = (typeof WARNING_SIGNALS)[number];

/** As `kill` takes it, or as SLURM's `--signal=B:USR1@90`. */
function canonical(spelling: string): string {
  const name = spelling.toUpperCase().replace(/^(-|[BR]{1,2}:)?(SIG)?|@\d+$/g, "");
  return WARNING_SIGNALS.find((signal) => String(constants.signals[signal]) === name) ?? `SIG${name}`;
}

export const warningSignal = z.coerce
  .string<string>()
  .trim()
  .transform(canonical)
  .pipe(z.enum(WARNING_SIGNALS, "expected a signal that a program can handle, such as TERM, USR1, USR2 or INT"));
