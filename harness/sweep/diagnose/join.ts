// Where a restart joins the path of the run that saved. From there on both run the same lines, so what differs there
// was lost, and what differs only later is an effect.
import { groupBy } from "../../base/group-by.ts";
import type { Site, Step } from "./notes.ts";
import type { Timeline } from "./timeline.ts";

/** One run's steps around a save or a load, by their indexes. */
export interface Side {
  timeline: Timeline;
  first: number;
  join: number;
  /** The moment before the next update. A program with no updates has its join. */
  seam: number;
}

export interface Joined {
  saver: Side;
  restart: Side;
}

/** How far past a save a program with no updates is searched. */
const STEPS_AFTER_A_SAVE = 80;

export const keyOf = ({ frames, library, detail }: Site): string =>
  `${[...frames, ...library].map(({ file, line }) => `${file}:${line}`)} ${detail}`;

const canJoinAt = ({ site, changes }: Step) => changes && site.detail !== "returned" && site.detail !== "opened";

const indexesOf = (steps: Step[], from: number, to: number) =>
  groupBy([...steps.keys()].slice(from, to + 1), (index) => keyOf((steps[index] as Step).site));

/** Both runs are counted back from the update, since a restart may go round a loop to skip what was done. */
export function joinBeforeUpdate(saver: Timeline, restart: Timeline): Joined | undefined {
  const windowOf = (timeline: Timeline) => {
    const { steps } = timeline.notes;
    const seam = steps.findIndex(({ site }) => site.detail === "seam");
    const opened = steps.findIndex(({ site }) => site.detail === "opened");
    const first = opened < 0 ? seam : opened;
    return { timeline, first, seam, steps, visits: indexesOf(steps, first, seam) };
  };
  const [ours, theirs] = [windowOf(saver), windowOf(restart)];
  if (ours.seam < 0 || theirs.seam < 0) return undefined;
  for (let index = ours.first; index < ours.seam; index++) {
    const step = ours.steps[index] as Step;
    const visits = ours.visits.get(keyOf(step.site)) ?? [];
    const other = theirs.visits.get(keyOf(step.site))?.at(visits.indexOf(index) - visits.length);
    if (other !== undefined && canJoinAt(step) && canJoinAt(theirs.steps[other] as Step))
      return { saver: { ...ours, join: index }, restart: { ...theirs, join: other } };
  }
  return { saver: { ...ours, join: ours.seam }, restart: { ...theirs, join: theirs.seam } };
}

/** With no updates to count from, it is the first line after the save at which the fewest values differ. */
export function joinByValues(saver: Timeline, restart: Timeline, savedAt: number): Joined | undefined {
  const writes = saver.notes.files.filter(({ does, step }) => step !== undefined && does !== "read" && does !== "list");
  const first = writes.toSorted((a, b) => Math.abs(a.at - savedAt) - Math.abs(b.at - savedAt))[0]?.step;
  if (first === undefined) return undefined;
  const visits = indexesOf(restart.notes.steps, 0, Infinity);
  let best: { differing: number; ours: number; theirs: number } | undefined;
  for (const [turn, step] of saver.notes.steps.slice(first, first + STEPS_AFTER_A_SAVE).entries()) {
    if (turn > 0 && step.site.detail === "opened") break;
    const wanted = [...saver.at(first + turn)];
    for (const theirs of (canJoinAt(step) && visits.get(keyOf(step.site))) || []) {
      if (!restart.notes.steps[theirs]?.changes) continue;
      const got = restart.at(theirs);
      const differing = wanted.filter(([name, { digest }]) => (got.get(name)?.digest ?? digest) !== digest).length;
      if (!best || differing < best.differing) best = { differing, ours: first + turn, theirs };
    }
  }
  return (
    best && {
      saver: { timeline: saver, first, join: best.ours, seam: best.ours },
      restart: { timeline: restart, first: 0, join: best.theirs, seam: best.theirs },
    }
  );
}
