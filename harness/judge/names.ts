// Behaviour decides what a value is. These settle only what behaviour leaves open, and each says what that is.
import type { Series } from "../history/reader/curve.ts";
import type { Part } from "../model/parts.ts";

const wordsOf = (text: string): string[] =>
  text
    .replace(/([a-z])([A-Z])/g, "$1 $2")
    .toLowerCase()
    .match(/[a-z]+/g) ?? [];

const hasWord = (text: string, words: RegExp) => wordsOf(text).some((word) => words.test(word));

type Named = Pick<Series, "name">;

/** A loss that falls in a straight line is still no counter, and one that was never seen twice is no clock. */
export const isNamedAsResult = ({ name }: Named): boolean =>
  hasWord(name, /loss|^(acc|accuracy|err|error|reward|perplexity|ppl)$/);

/** A schedule moves smoothly and exactly, just as a loss can. */
export const isNamedAsSchedule = (series: Series): boolean =>
  !isNamedAsResult(series) &&
  hasWord(series.name, /^(lrs?|learning|rate|eta|epsilon|eps|temperature|decay|wd|beta|scale|schedule|progress)$/);

/** Memory may be the same in any two runs, and yet start afresh with the process. And a job cannot be slowed to show its clocks. */
export const isNamedAsGauge = (series: Named): boolean =>
  !isNamedAsResult(series) &&
  (/^v_num$|\/s$/.test(series.name) ||
    hasWord(
      series.name,
      /^(time|timestamp|runtime|elapsed|duration|took|dt|secs?|seconds?|ms|throughput|speed|[tfs]ps|mfu|t?flops|mem|memory|pid)$/,
    ));

/** A library numbers its threads and operations afresh in each process. That looks just like a lost count of batches. */
export const isNamedAsHandle = ({ name }: Series): boolean =>
  /(^| )(op|operation|request|call|thread|process|session|connection|trace) id$/.test(wordsOf(name).join(" "));

/** An evaluation is of the model as it is now, and so is never a mean over the steps since the restart, or bookkeeping. */
export const isNamedAsEvaluation = ({ name, label = "" }: Series): boolean =>
  hasWord(`${label} ${name}`, /^(val|valid|validation|eval|evaluation|test|dev)$/);

/** Whether a closing value, such as `train_loss`, may sum up a series of the run, such as `loss`. */
export function isNamedAsSummary(closing: Series, ofTheRun: Series[]): boolean {
  if (hasWord(`${closing.label} ${closing.name}`, /^(mean|avg|average|total|sum)$/)) return true;
  if (hasWord(`${closing.label} ${closing.name}`, /^(final|best|last)$/)) return false;
  const words = wordsOf(closing.name);
  return ofTheRun.some(({ name }) => wordsOf(name).every((word) => words.includes(word)));
}

/** A checkpoint's key says nothing but its name of which part it is. */
export function partByName(key: string): Part {
  if (/opt(im|_state|\b)|momentum/i.test(key)) return "optimizer";
  return /sched|(\b|_)lr\b/i.test(key) ? "schedule" : "other";
}
