// What each of a process's values was at each step, and which line changed it.
import type { Notes, Site, Step } from "./notes.ts";

export interface Held {
  track: number;
  digest: string;
  class: string;
}

/** A value as it was from one step on. */
export interface Version {
  step: number;
  digest: string;
  /** The line that made it so, as far as that is known. None for what was there when the window opened. */
  by?: Site;
}

export class Timeline {
  readonly #values: Map<string, Held>[] = [];
  readonly #versions = new Map<number, Version[]>();

  constructor(readonly notes: Notes) {
    let values = new Map<string, Held>();
    let lastLook = 0;
    for (const [step, { changes, site, update }] of notes.steps.entries()) {
      const isFresh = site.detail === "opened";
      if (isFresh || changes?.length) values = new Map(isFresh ? [] : values);
      const by = isFresh || update || !changes?.length ? undefined : siteAround(notes.steps.slice(lastLook, step));
      for (const [track, name, digest, kind = ""] of changes ?? []) {
        if (digest === null) values.delete(name);
        else values.set(name, { track, digest, class: kind });
        const versions = this.#versions.get(track) ?? [];
        this.#versions.set(track, versions);
        if (digest !== null && versions.at(-1)?.digest !== digest) versions.push({ step, digest, by });
      }
      if (changes) lastLook = step;
      this.#values.push(values);
    }
  }

  at(step: number): ReadonlyMap<string, Held> {
    return this.#values[step] ?? new Map();
  }

  /** Of what has this name at this step. */
  versionsOf(name: string, step: number): Version[] {
    return this.#versions.get(this.at(step).get(name)?.track ?? -1) ?? [];
  }

  /** Every digest that the name had, in any window or at any update. */
  digestsOf(name: string): Map<string, Step> {
    const had = this.notes.steps.flatMap((step, index) => {
      const held = this.at(index).get(name);
      return held ? [[held.digest, step] as const] : [];
    });
    return new Map(had.reverse());
  }
}

/** The line that was running through all of these steps. */
function siteAround(steps: Step[]): Site | undefined {
  const [first, ...others] = steps.map(({ site }) => site);
  if (!first || others.length === 0) return first;
  const isShared = ({ file, line }: Site["frames"][number], depth: number) =>
    others.every(({ frames }) => frames[depth]?.file === file && frames[depth].line === line);
  const depth = first.frames.findIndex((frame, each) => !isShared(frame, each));
  const frames = depth < 0 ? first.frames : first.frames.slice(0, depth);
  return frames.length > 0 ? { frames, library: [], detail: "" } : undefined;
}
