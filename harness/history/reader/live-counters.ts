import type { Metrics } from "../events.ts";

interface Line {
  counters: Record<string, number>;
  metrics: Metrics;
  epoch?: number;
}

/** A count that rises unevenly, beside another that rises, is believed after this many lines. */
const LINES_OF_DOUBT = 6;

/** Tells, as the lines of one shape come, which of their counters is the step. */
export class LiveCounters {
  readonly #risen = new Set<string>();
  /** Other than as an epoch began. */
  readonly #fallen = new Set<string>();
  readonly #believed = new Set<string>();
  /** The lines that wait for a counter to be believed. */
  #held: Line[] = [];
  #previous?: Line;

  /** `names` are in order of preference. */
  constructor(private readonly names: string[]) {}

  /** Returns the lines that are now known to be steps, each with its counter. */
  add(line: Line): (Line & { counter: string })[] {
    const previous = this.#previous ?? line;
    this.#previous = line;
    for (const name of this.names) {
      const change = (line.counters[name] as number) - (previous.counters[name] as number);
      if (change > 0) this.#risen.add(name);
      if (change < 0 && line.epoch === previous.epoch) this.#fallen.add(name);
    }
    const advancing = this.names.filter((name) => this.#risen.has(name) && !this.#fallen.has(name));
    // Where all have fallen, ranks print out of turn. One that has yet to move may count more slowly than the lines.
    const isOut = (name: string) => this.#fallen.has(name) || (mayBeSize(name, line) && !this.#believed.has(name));
    const preferred = this.names.find((name) => advancing.includes(name) || !isOut(name));
    const counter = (advancing.length > 0 ? preferred : undefined) ?? (this.names[0] as string);

    this.#held = [...this.#held.slice(1 - LINES_OF_DOUBT), line];
    const counts = this.#held.map(({ counters }) => counters[counter] as number);
    if (!this.#believed.has(counter) && mayBeSize(counter, line) && !countsOn(counts, advancing.length > 1)) return [];
    this.#believed.add(counter);
    const lines = this.#held.splice(0);
    // What stood still or fell before it began to count was no step.
    const first = counts.findLastIndex((count, index) => count <= (counts[index - 1] ?? -1));
    return lines.slice(Math.max(first, 0)).map((each) => ({ ...each, counter }));
  }
}

/** As in `batch=8` and `steps=30`, which may be a size, a length or a total. */
const mayBeSize = (name: string, { epoch }: Line) => name.endsWith("s") || (name === "batch" && epoch === undefined);

/** A length can rise by chance. So beside a rival, a count must rise evenly, or for long. */
function countsOn(counts: number[], hasRival: boolean): boolean {
  const [last = 0, before = Infinity, earlier = 0] = counts.toReversed();
  if (last <= 1) return true;
  return last > before && (!hasRival || last - before === before - earlier || counts.length >= LINES_OF_DOUBT);
}
