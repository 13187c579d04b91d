import { listed } from "../../base/wording.ts";
import type { Cause } from "../../sweep/diagnose/cause.ts";
import { describeSeries } from "./places.ts";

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
  }
}
