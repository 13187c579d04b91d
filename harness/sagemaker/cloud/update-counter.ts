import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { ProbeLines } from "../../hosts/probe.ts";

export interface ProbedHosts {
  /** The file that each host's probe writes. */
  files: string[];
  /** The folder whose files make the probes wait, each before the update that it is named for. */
  holds: string;
}

/**
 * Counts one attempt's optimizer steps as the probe reports them, and holds the program where a fault is aimed. A probe
 * counts from the start of its process, so a restart is placed by the weights that it begins with.
 */
export class UpdateCounter {
  readonly #lines: ProbeLines[];
  /** The steps that earlier attempts did. It is known from the first update on. */
  #offset?: number;
  /** The latest update that a process has come to, and not yet made. */
  #reached = 0;
  #held: number[] = [];

  constructor(
    private readonly hosts: ProbedHosts,
    private readonly aimedAt: number[],
    /** How many steps had led to each state of the weights that the job's attempts have been seen in. */
    private readonly stepsByWeights: Map<string, number>,
  ) {
    this.#lines = hosts.files.map((file) => new ProbeLines(file));
    mkdirSync(hosts.holds);
    this.#holdAt([1]);
  }

  /** How many steps of the whole run are done, or nothing before the first update. */
  read(): number | undefined {
    for (const event of this.#lines.flatMap((lines) => lines.fresh({ attempt: 0, host: "" }))) {
      if (event.type !== "update") continue;
      const weights = event.values.flatMap(({ role, digest }) => (role === "trained" ? digest : [])).join();
      this.#offset ??= this.stepsByWeights.get(weights) ?? 0;
      if (weights && !this.stepsByWeights.has(weights)) this.stepsByWeights.set(weights, this.#offset + event.step - 1);
      this.#reached = Math.max(this.#reached, event.step);
    }
    return this.#offset === undefined ? undefined : this.#offset + this.#reached - 1;
  }

  /** Lets the program go on to the next step that a fault is aimed at. */
  letOn(): void {
    const offset = this.#offset;
    if (offset !== undefined)
      this.#holdAt(this.aimedAt.map((step) => step - offset + 1).filter((update) => update > this.#reached));
  }

  close(): void {
    this.#holdAt([]);
    for (const lines of this.#lines) lines.close();
  }

  /** The new holds come first, so that a program which is let go cannot run past one. */
  #holdAt(updates: number[]): void {
    const pathOf = (update: number) => join(this.hosts.holds, String(update));
    for (const update of updates) if (!this.#held.includes(update)) writeFileSync(pathOf(update), "");
    for (const update of this.#held) if (!updates.includes(update)) rmSync(pathOf(update), { force: true });
    this.#held = updates;
  }
}
