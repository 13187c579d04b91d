// A job's `matrix`, by the rules of GitHub Actions.
import { suggest } from "../base/nearest.ts";
import { variableInAnyQuotes } from "./command-line.ts";
import { type JobFields, jobSchema, MATRIX_VALUE, type Matrix } from "./schema.ts";

/** As in GitHub Actions. */
const MOST_JOBS = 256;

export type Combination = Record<string, string>;

/** Reports a mistake in the field at this path of the job. */
export type Complain = (message: string, ...path: PropertyKey[]) => void;

/** The job once for each combination, whose values are among its variables and stand in for `${{ matrix.NAME }}`. */
export function expandMatrix(job: JobFields, complain: Complain): { fields: JobFields; values?: Combination }[] {
  const { matrix, ...template } = job;
  if (!matrix) return [{ fields: job }];
  return combinationsOf(matrix, complain).flatMap((values) => {
    const fields = filledIn(template, values, complain);
    return fields ? [{ fields, values }] : [];
  });
}

export const describeCombination = (values: Combination): string =>
  Object.entries(values)
    .map(([name, value]) => `${name}=${value}`)
    .join(", ");

function combinationsOf({ include, exclude, ...lists }: Matrix, complain: Complain): Combination[] {
  const axes = Object.entries(lists);
  const tooMany = (count: number) => {
    complain(`it has ${count} combinations, and may have ${MOST_JOBS}. List fewer values, or split the job`, "matrix");
    return [];
  };
  const count = axes.reduce((product, [, values]) => product * values.length, 1);
  if (count > MOST_JOBS) return tooMany(count);
  const all = axes.reduce<Combination[]>(
    (partial, [name, values]) => partial.flatMap((each) => values.map((value) => ({ ...each, [name]: value }))),
    axes.length > 0 ? [{}] : [],
  );

  const has = (combination: Combination, wanted: [string, string][]) =>
    wanted.every(([name, value]) => combination[name] === value);
  for (const [index, unwanted] of exclude.entries())
    for (const [name, value] of Object.entries(unwanted)) {
      const listed = axes.find(([axis]) => axis === name)?.[1];
      const hint = listed ? suggest(value, listed) : suggest(name, Object.keys(lists));
      if (!listed?.includes(value))
        complain(`the matrix has no such ${listed ? "value" : "list"}. ${hint}`, "matrix", "exclude", index, name);
    }
  const kept = all.filter((each) => !exclude.some((unwanted) => has(each, Object.entries(unwanted))));

  const added = include.filter((extra) => {
    const listed = Object.entries(extra).filter(([name]) => Object.hasOwn(lists, name));
    const extended = kept.filter((each) => has(each, listed));
    for (const each of extended) Object.assign(each, extra);
    return extended.length === 0;
  });
  const combinations = [...kept, ...added];
  if (combinations.length === 0) complain("it leaves no job. List some values, or exclude fewer", "matrix");
  return combinations.length > MOST_JOBS ? tooMany(combinations.length) : combinations;
}

function filledIn(template: JobFields, values: Combination, complain: Complain): JobFields | undefined {
  // `include` may give a value to only some combinations, and `env` then holds the default.
  const known = new Map(Object.entries({ ...template.env, ...values }));
  let isComplete = true;
  const fill = (field: unknown, path: PropertyKey[]): unknown => {
    if (Array.isArray(field)) return field.map((item, index) => fill(item, [...path, index]));
    if (typeof field === "object" && field !== null)
      return Object.fromEntries(Object.entries(field).map(([key, inner]) => [key, fill(inner, [...path, key])]));
    if (typeof field !== "string") return field;
    return field.replace(MATRIX_VALUE, (whole, name) => {
      const value = known.get(name);
      if (value !== undefined && value !== whole) return value;
      isComplete = false;
      complain(
        `a combination has no "${name}". ${suggest(name, Object.keys(values))} Or give a default in env`,
        ...path,
      );
      return whole;
    });
  };
  const filled = fill(template, []) as JobFields;
  if (!isComplete) return undefined;

  const { command, verify } = template;
  const parsed = jobSchema.safeParse({ ...filled, command });
  for (const { message, path } of parsed.error?.issues ?? []) complain(`with the matrix's value: ${message}`, ...path);
  if (!parsed.data) return undefined;
  // In a command a value stays a variable, so that it is never read as shell syntax.
  const withVariables = (line: string) => line.replace(MATRIX_VALUE, (_, name) => variableInAnyQuotes(name));
  return {
    ...parsed.data,
    env: { ...parsed.data.env, ...values },
    command: withVariables(command),
    verify: parsed.data.verify && {
      ...parsed.data.verify,
      ...(verify?.resume && { resume: withVariables(verify.resume) }),
      ...(verify?.resumeAs && { resumeAs: withVariables(verify.resumeAs) }),
    },
  };
}
