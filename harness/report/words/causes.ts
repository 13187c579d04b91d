import { listed } from "../../base/wording.ts";
import type { Cause } from "../../sweep/diagnose/cause.ts";
import type { LostWarning } from "../../sweep/diagnose/warning.ts";
import { BUCKET_MOUNTS } from "../../sweep/media/bucket-mounts.ts";
import { describeCommand, describeSeries } from "./places.ts";

/** A cause that the files show. `report/fixes` says what to do about it. */
export function describeCause(cause: Cause): string {
  switch (cause.is) {
    case "unfinished file":
      return `The restart reads ${cause.path} before it is whole.`;
    case "file outside":
      return `The restart looks for ${cause.path}, which the killed run wrote outside its checkpoint. A new machine would not have it.`;
    case "unfinished save":
      return `An unfinished checkpoint is taken for a finished one${cause.missing ? `: ${cause.missing} is not written yet` : ""}.`;
    case "pointer first":
      return `${cause.pointer} names the new checkpoint before ${cause.missing} is written.`;
    case "left over":
      return cause.pointer
        ? `${cause.pointer} does not name ${cause.path} yet, so the restart reads an older save or none. It fails when it comes to write ${cause.path} again.`
        : `The killed run left ${cause.path} behind, and the restart fails when it comes to make that again.`;
    case "two saves":
      return `The restart reads ${cause.fresh} of the new save with ${cause.old} of the one before.`;
    case "old save gone":
      return `The last good ${cause.path} is ${cause.isDeleted ? "deleted" : "overwritten"} before the new one is safe.`;
    case "old save forgotten":
      return `The restart never deletes ${cause.path}, which the killed run wrote.`;
    case "newest save deleted":
      return `The clean-up deletes the newest save, ${cause.path}, and keeps older ones.`;
    case "half deleted":
      return `The restart resumes from ${cause.path}, which was half deleted.`;
    case "partly synced":
      return "Files reach S3 one by one, in any order, and the restart loads a checkpoint of which some have not.";
    case "own save refused":
      return "Since PyTorch 2.6, torch.load takes only tensors and plain values by default, and the program saves other objects too.";
    case "second resume":
      return "The first resume is right and the second is not, so a run that has resumed saves something else than one that has not.";
    case "no save on the signal":
      return `Nothing was saved after ${cause.signal}.`;
    case "signal in a save":
      return "The signal is handled well between steps, but not while a save is under way.";
    case "unlike other saves":
      return "The usual saves restore this, so the signal's is made at another point of the step, or holds less.";
    case "signal in a step":
      return "The signal's save is made in the middle of a step or an accumulation window.";
    case "ranks stop apart":
      return "The ranks act on the signal at different steps.";
    case "pointer of the handler":
      return "After a resume from the signal's save, later saves are passed over.";
    case "reads nothing":
      return `The restart opens no file of the checkpoint. The killed run had written ${listed(cause.written, 3)}.`;
    case "position not restored":
      return `The restart reads ${cause.path}, yet begins at the first step.`;
    case "older save read":
      return `The restart reads ${cause.read}, and not the newer ${cause.unread}.`;
    case "numbered again":
      return `After a resume, the numbering of saves starts again, so a new save becomes ${cause.path}. A second resume then goes back to an older one with a higher number.`;
    case "begins again":
      return `${describeSeries(cause.series)} repeats the values that the run began with, so what it follows from is not restored.`;
    case "full count again":
      return "The restart runs as many steps as a whole run, so the limit is counted again from the restart.";
    case "lost warning":
      return describeLostWarning(cause);
    case "new folder":
      return `The restart saves to ${cause.fresh}, and never looks in ${cause.old}${cause.from ? `: the folder's name has ${cause.from} in it` : ""}.`;
    case "refused by the mount":
      return `${BUCKET_MOUNTS[cause.storage].name} does not allow ${cause.call}, which the program tries with ${cause.path}.`;
    case "goes on after a failed write": {
      const { next, path } = cause;
      return `The write to ${path} failed, and the program still ${next.did === "renaming" ? `renames ${next.from} to` : "deletes"} ${next.path}.`;
    }
    case "no fall-back":
      return `With ${cause.path} ${cause.how}, the restart ${cause.does === "trains on" ? "trains on from what is left of that save" : cause.does}, though an older save is there.`;
    case "a save without a rank":
      return `A save that lacks ${cause.missing} passes for a finished one: the other ranks completed it without rank ${cause.rank}.`;
    case "waits for a dead rank":
      return `The other ranks wait for rank ${cause.rank} with no time limit, and their launcher does not end them.`;
    case "started anew without resuming":
      return "The launcher starts the ranks anew with their first command, and only that of --resume goes on from a save.";
    case "overridden by the save":
      return `The save puts back the old ${listed(cause.keys, 4)}, so what the new command sets has no effect.`;
  }
}

function describeLostWarning({ how, signal, wanted, culprit, hasEnded, job, script }: LostWarning): string {
  switch (how) {
    case "no step":
      return `Without B:, SLURM sends ${signal} only to what srun has started, and the script starts the program without srun.`;
    case "no trap":
      if (job?.warning && wanted === "SIGTERM" && script?.launch?.meaning[0] === "srun" && !script.isInline)
        return `The shell has no trap for ${signal}, so it ends at once, and the job with it. The program gets TERM, and has only KillWait to save in, not the ${job.warning.seconds} s that the job asks for.`;
      return hasEnded
        ? `The shell has no trap for ${signal}, so it ends at once, and ${job ? "SLURM then ends all that it had started" : "the program ends with it"}.`
        : `The shell is process 1, and has no trap for ${signal}. The kernel drops a signal for which process 1 has no handler.`;
    case "in the foreground":
      return `A shell runs its trap for ${signal} only once the command in the foreground has ended.`;
    case "not passed on":
      return `The script's trap does not pass ${signal} on to the program.`;
    case "no wait":
      return "The trap passes the signal on. But it also ends the script's `wait`, so the job is over while the program still saves.";
    case "by srun":
      return "The trap sends TERM to srun, which then kills its tasks at once.";
    case "by a launcher":
      return `${describeCommand(culprit?.command ?? [])} starts the program, and ${hasEnded ? `ends on ${signal}` : `does not pass ${signal} on`}.`;
    case "another signal":
      return `The job asks for ${signal}, which kills the program: it has a handler only for ${wanted}.`;
  }
}
