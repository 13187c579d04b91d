import type { TaskMeta } from "vitest";

/** What a test's fixtures tell the reporter. vitest carries it out of the worker, and into a shard's blob. */
export interface TestNotes {
  /** Its folder of evidence, from the working folder. */
  evidence?: string;
  /** The verdict of each of its sweeps in words, since a test that passes keeps no page. */
  verdicts?: string[];
}

export const notesIn = (meta: TaskMeta): TestNotes => (meta as { spotcheck?: TestNotes }).spotcheck ?? {};

export function note({ meta }: { meta: TaskMeta }, { evidence, verdicts = [] }: TestNotes): void {
  const earlier = notesIn(meta);
  const spotcheck = { evidence: evidence ?? earlier.evidence, verdicts: [...(earlier.verdicts ?? []), ...verdicts] };
  Object.assign(meta, { spotcheck });
}
