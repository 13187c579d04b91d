import { basename } from "node:path";
import { listed } from "../../base/wording.ts";
import type { SlurmNote } from "../../sweep/schedulers/scheduler.ts";

const FLAWS: Record<string, string> = {
  encoding: "it begins with a byte order mark or is not UTF-8",
  "line ends": "it has Windows line ends",
  "first line": "its first line is no #! line",
};

/** Long names are given as flags. A verb or a field is not one. */
const spelled = (command: string, option: string) =>
  command === "sbatch" || command === "srun" ? `${option.length > 1 ? "--" : "-"}${option}` : option;

/** How the job came back, and all of it that the stand-ins could not carry out. */
export function describeSlurm({
  accepted,
  leftOut,
  modules,
  comesBack,
  wasWarned,
  missesHandler,
  submitsOthers,
  missesPreemption,
}: SlurmNote): string[] {
  const { script, flaws, unreadLines, mayRequeue, appendsOutput, warning } = accepted;
  const name = script ? basename(script) : "the script";
  const requeue =
    comesBack === "submitted"
      ? "A restart was a new job where the script had submitted itself, and otherwise a requeue, which keeps SLURM_JOB_ID."
      : `Restarts were requeues, which keep SLURM_JOB_ID.${comesBack || !wasWarned ? "" : " The job never asks for one, as it must after its time limit. To test it as a new job, give sbatch --no-requeue."}`;
  const notes = [
    flaws.length > 0 &&
      `SLURM itself will refuse ${name}: ${flaws.map((flaw) => FLAWS[flaw]).join(", and ")}. It was swept as if that were mended.`,
    unreadLines.length > 0 &&
      `SLURM reads no #SBATCH that is indented, in lower case or after the first command, and so not ${unreadLines.length > 1 ? "lines" : "line"} ${unreadLines.join(", ")} of ${name}.`,
    warning?.isForShell === true &&
      !warning.withB.some(({ spelling }) => spelling === warning.spelling) &&
      `The warning goes to the script alone: --signal=${warning.spelling} cannot take back the B: of the earlier ${warning.withB[0]?.spelling}.`,
    ...leftOut.map(
      ({ command, options }) =>
        `Not modelled, of ${command}: ${options.map((option) => spelled(command, option)).join(", ")}.`,
    ),
    modules.length > 0 &&
      `No module was loaded, so the job ran with this machine's programs in place of: ${listed(modules, 12)}.`,
    submitsOthers && "The other jobs that it submits were not run.",
    mayRequeue ? requeue : "Restarts were new jobs, each with another SLURM_JOB_ID.",
    comesBack === "requeued" &&
      !appendsOutput &&
      "A requeue empties the job's output file. --open-mode=append keeps it.",
    missesHandler &&
      "The warning does not reach the program's signal handler, or the job does not wait for it. That handler saves nothing, so no work is lost.",
    missesPreemption &&
      `A preemption sends TERM and no ${warning?.signal ?? "warning"}, and the job then ends before the program can save. It goes on from its last usual save.`,
  ];
  return notes.filter((note) => note !== false);
}
