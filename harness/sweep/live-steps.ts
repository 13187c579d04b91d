import { CurveReader, type Dialect } from "../history/curve.ts";
import type { LiveRun } from "./program.ts";

/** The steps that a run in progress has printed. No line is read twice, since it is asked before every write. */
export class LiveSteps {
  readonly #curve: CurveReader;
  #offset = 0;
  #unfinished = "";

  constructor(dialect: Dialect) {
    this.#curve = new CurveReader(dialect);
  }

  async of(run: LiveRun): Promise<{ count: number; furthest: number }> {
    const fresh = run.outputSize() > this.#offset ? await run.outputFrom(this.#offset) : "";
    const whole = Math.max(fresh.lastIndexOf("\n"), fresh.lastIndexOf("\r")) + 1;
    if (whole > 0) this.#curve.add(this.#unfinished + fresh.slice(0, whole));
    this.#unfinished = whole > 0 ? fresh.slice(whole) : this.#unfinished + fresh;
    this.#offset += fresh.length;
    return { count: this.#curve.points.size, furthest: this.#curve.furthest };
  }
}
