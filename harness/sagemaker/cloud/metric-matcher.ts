import type { Shipped } from "./log-agent.ts";

export interface MetricMatch {
  name: string;
  value: number;
  /** SageMaker would miss it, since it sees the line with its control characters escaped. */
  isOnlyInPlainText: boolean;
}

const valuesIn = (text: string, pattern: RegExp): number[] =>
  [...text.matchAll(pattern)].map((match) => Number(match[1] || Number.NaN)).filter(Number.isFinite);

/** A job's metric definitions. A pattern may be written for the escaped log, or for the lines as they were printed. */
export class MetricMatcher {
  readonly #patterns: { name: string; pattern: RegExp }[];

  constructor(definitions: { Name: string; Regex: string }[] = []) {
    this.#patterns = definitions.map(({ Name, Regex }) => ({ name: Name, pattern: new RegExp(Regex, "g") }));
  }

  matchesIn({ message, lines }: Shipped): MetricMatch[] {
    return this.#patterns.flatMap(({ name, pattern }) => {
      const escaped = valuesIn(message, pattern);
      const plain = lines.flatMap((line) => valuesIn(line, pattern).slice(0, 1)).at(-1);
      const value = plain ?? escaped.at(lines.length > 1 ? -1 : 0);
      return value === undefined ? [] : { name, value, isOnlyInPlainText: !escaped.includes(value) };
    });
  }
}
