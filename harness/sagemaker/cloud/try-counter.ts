interface Schedule {
  after?: number;
  times?: number | "always";
}

/** Counts the tries that each rule has matched. */
export class TryCounter {
  readonly #counts = new WeakMap<Schedule, number>();

  /** Counts one more, and says whether it is among the `times` that follow the first `after`. */
  strikes(rule: Schedule): boolean {
    const { after = 0, times = 1 } = rule;
    const count = (this.#counts.get(rule) ?? 0) + 1;
    this.#counts.set(rule, count);
    return count > after && (times === "always" || count <= after + times);
  }

  hasStruck(rule: Schedule): boolean {
    return (this.#counts.get(rule) ?? 0) > (rule.after ?? 0);
  }
}
