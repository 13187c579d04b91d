import type { Axis } from "../../history/reader/axis.ts";
import { type Save, tellsLate } from "./saves.ts";

/** The reference's steps. */
export interface Steps {
  readonly axis: Axis;
  readonly positions: readonly number[];
  /** When each was told of. */
  readonly times: readonly number[];
  /** Whether they come from printed lines, which are seen as they are written. */
  readonly arePrinted: boolean;
}

export function hasLinesForEachStep({ axis, positions }: Steps): boolean {
  const gaps = positions.slice(1).map((position, index) => position - (positions[index] ?? 0));
  return (axis === "step" || axis === "epoch and step") && gaps.includes(1);
}

const reachedBy = ({ changes }: Save) => changes.at(-1)?.reached ?? -1;

/** For each save, whether it fell between two lines and not straight after one, where that can be told. */
export function savesBetweenLines(saves: Save[], steps: Steps): (boolean | undefined)[] {
  const checkpoints = saves.filter((save) => save.files.length > 0 && reachedBy(save) >= 0);
  if (checkpoints.length === 0 || tellsLate(saves) || !steps.arePrinted) return saves.map(() => undefined);
  if (steps.axis === "step") {
    const verdicts = checkpoints.map((save) => byItsNumbers(save, steps.positions));
    return saves.map((save) => (verdicts.includes(undefined) ? undefined : verdicts[checkpoints.indexOf(save)]));
  }
  // One save after each line, as when both are made at the end of an epoch.
  const isWhole = steps.positions.every(Number.isInteger);
  const moments = checkpoints.map(reachedBy);
  const last = steps.positions.length - 1;
  const followsEach = steps.positions.every((_, index) => {
    const count = moments.filter((moment) => moment === index).length;
    return count === 1 || (index === last && count > 0);
  });
  return saves.map(() => (isWhole && followsEach ? false : undefined));
}

/** A save often has its step in a name or a small file. */
function byItsNumbers(save: Save, positions: readonly number[]): boolean | undefined {
  const line = positions[reachedBy(save)] ?? 0;
  const nextLine = positions[reachedBy(save) + 1] ?? Infinity;
  const numbers = save.changes.flatMap((change) => change.numbers);
  if (numbers.some((number) => number > line && number < nextLine)) return true;
  return numbers.includes(line) || numbers.includes(nextLine) ? false : undefined;
}
