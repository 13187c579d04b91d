import { InputError, messageOf } from "../../base/errors.ts";
import { LONGEST_LINE } from "./line.ts";
import { numberIn } from "./numbers.ts";
import { LINES, type NamedValue, type Reading, sortValues } from "./reading.ts";

/** Named groups are metrics, apart from `step`, `epoch` and `rank`. Of plain groups, the first of several is the step. */
export function patternReader(source: string): (line: string) => Reading | undefined {
  const pattern = compile(source);
  return (line) => {
    const match = pattern.exec(line.slice(0, LONGEST_LINE));
    if (!match) return undefined;
    const plainName = (index: number) => (index === 0 && match.length > 2 ? "step" : `value${index}`);
    const groups = match.groups
      ? Object.entries(match.groups)
      : match.slice(1).map((text, index) => [plainName(index), text] as const);
    const named = groups.flatMap(([name, text]): NamedValue[] => (text ? [[name, numberIn(text) ?? null]] : []));
    return { source: LINES, label: "", format: "--metrics", ...sortValues(named) };
  };
}

function compile(source: string): RegExp {
  let pattern: RegExp;
  try {
    pattern = new RegExp(source.replaceAll("(?P<", "(?<"));
  } catch (error) {
    throw new InputError(`--metrics is not a regular expression: ${messageOf(error)}`);
  }
  const groups = (new RegExp(`${pattern.source}|`).exec("")?.length ?? 1) - 1;
  if (groups === 0) throw new InputError('--metrics needs groups, as in "it (?<step>\\d+) L (?<loss>\\S+)".');
  return pattern;
}
